/* Accounts of memory. Each counts the bytes that are charged to it and to the accounts under it, and refuses those
 * that would take it past its limit. The allocator charges the account of the thread's allowance (allowance.h).
 * Safe from any thread. */
#ifndef QD_BASE_ACCOUNT_H
#define QD_BASE_ACCOUNT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct qd_account qd_account;

typedef struct qd_account_terms {
    size_t most_bytes;
    const char *name;   /* Of the limit, for messages: "--job-memory". A static string. */
    qd_status refusal;  /* How work fails that this account has refused. */
    qd_account *parent; /* Is charged too, after this one. May be NULL. */

    /* Optional. Frees something that is charged here, before a refusal; false if nothing is left. It is called from
     * inside the allocator, so it may take no lock under which the account is ever charged. */
    bool (*make_room)(void *context);
    void *context;
} qd_account_terms;

qd_status qd_account_create(qd_account_terms terms, qd_account **account, qd_error *err);

/* The account lasts until its charges have been refunded too. Accepts NULL. */
void qd_account_release(qd_account *account);

const qd_account_terms *qd_account_terms_of(const qd_account *account);
size_t qd_account_bytes(const qd_account *account);

/* What could be charged now, without making room. SIZE_MAX for NULL. */
size_t qd_account_room(const qd_account *account);

typedef struct qd_charge {
    qd_account *account; /* If NULL, nothing is counted. */
    size_t bytes;
} qd_charge;

/* Gives NULL; or else the account that refused, and then nothing has been charged. */
const qd_account *qd_charge_make(qd_charge charge);
void qd_charge_refund(qd_charge charge);

#endif
