#include "base/account.h"

#include <stdatomic.h>
#include <stdint.h>

#include "base/memory.h"
#include "base/numbers.h"

struct qd_account {
    qd_account_terms terms;
    atomic_size_t bytes;
    atomic_size_t references; /* From its creator, from each charge, and from each account under it. */
};

qd_status qd_account_create(qd_account_terms terms, qd_account **account, qd_error *err)
{
    qd_account *created = QD_NEW(qd_account);
    if (!created)
        return qd_fail_memory(err);
    *created = (qd_account){.terms = terms, .references = 1};
    if (terms.parent)
        terms.parent->references++;
    *account = created;
    return QD_OK;
}

void qd_account_release(qd_account *account)
{
    if (!account || --account->references > 0)
        return;
    qd_account_release(account->terms.parent);
    qd_free(account);
}

const qd_account_terms *qd_account_terms_of(const qd_account *account)
{
    return &account->terms;
}

size_t qd_account_bytes(const qd_account *account)
{
    return account->bytes;
}

size_t qd_account_room(const qd_account *account)
{
    size_t least = SIZE_MAX;
    for (; account; account = account->terms.parent) {
        size_t room = account->terms.most_bytes - account->bytes;
        least = QD_MIN(least, room);
    }
    return least;
}

/* Adding first and taking back would let one absurd request, for a moment, shut out the others. */
static bool try_to_add(qd_account *account, size_t bytes)
{
    size_t held = account->bytes;
    while (bytes <= account->terms.most_bytes - held)
        if (atomic_compare_exchange_weak(&account->bytes, &held, held + bytes))
            return true;
    return false;
}

/* Even if nothing is left to free, another thread may just have freed it. */
static bool add(qd_account *account, size_t bytes)
{
    const qd_account_terms *terms = &account->terms;
    while (!try_to_add(account, bytes))
        if (!terms->make_room || !terms->make_room(terms->context))
            return try_to_add(account, bytes);
    return true;
}

static void subtract_below(const qd_account *end, qd_charge charge)
{
    for (qd_account *account = charge.account; account && account != end; account = account->terms.parent)
        account->bytes -= charge.bytes;
}

const qd_account *qd_charge_make(qd_charge charge)
{
    for (qd_account *account = charge.account; account; account = account->terms.parent) {
        if (!add(account, charge.bytes)) {
            subtract_below(account, charge);
            return account;
        }
    }
    if (charge.account)
        charge.account->references++;
    return NULL;
}

void qd_charge_refund(qd_charge charge)
{
    subtract_below(NULL, charge);
    qd_account_release(charge.account);
}
