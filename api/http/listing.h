/* One page of a list: {"items": [...], "next": CURSOR or null}, as `?limit=` and `?cursor=` ask. */
#ifndef QD_API_HTTP_LISTING_H
#define QD_API_HTTP_LISTING_H

#include "api/http/request.h"

typedef struct qd_listing {
    qd_page page; /* To ask the store for. It has room for one more record, which shows whether a page follows. */
    qd_bytes text;
    int64_t offered;
    int64_t last_sequence; /* Of the last record that is shown. */
} qd_listing;

/* On success, the caller ends the listing with qd_listing_reply. */
qd_status qd_listing_init(qd_listing *listing, const qd_request *request, qd_error *err);

/* Takes over the item. */
void qd_listing_add(qd_listing *listing, int64_t sequence, json_t *item);

/* `status` is that of the query which filled the listing; a failure is passed on. */
qd_status qd_listing_reply(qd_listing *listing, qd_status status, qd_request *request, qd_error *err);

#endif
