#include "api/http/listing.h"

#include <inttypes.h>

#include "api/http/reply.h"

enum {
    DEFAULT_LIMIT = 100,
    MAX_LIMIT = 1000,
};

qd_status qd_listing_init(qd_listing *listing, const qd_request *request, qd_error *err)
{
    qd_page page = {.before = INT64_MAX, .limit = DEFAULT_LIMIT};
    const char *limit = qd_request_query(request, "limit");
    if (limit && (!qd_parse_whole(limit, &page.limit) || page.limit < 1 || page.limit > MAX_LIMIT))
        return qd_fail(err, QD_INVALID_REQUEST, "limit must be a whole number from 1 to %d, not '%s'", MAX_LIMIT,
                       limit);
    const char *cursor = qd_request_query(request, "cursor");
    if (cursor && !qd_parse_whole(cursor, &page.before))
        return qd_fail(err, QD_INVALID_REQUEST, "cursor must be the `next` of an earlier page, not '%s'", cursor);

    page.limit++;
    *listing = (qd_listing){.page = page};
    qd_bytes_append_text(&listing->text, "{\"items\":[");
    return QD_OK;
}

void qd_listing_add(qd_listing *listing, int64_t sequence, json_t *item)
{
    if (++listing->offered == listing->page.limit) {
        json_decref(item);
        return;
    }
    qd_bytes_append_text(&listing->text, listing->offered > 1 ? "," : "");
    qd_bytes_append_json(&listing->text, item);
    listing->last_sequence = sequence;
}

qd_status qd_listing_reply(qd_listing *listing, qd_status status, qd_request *request, qd_error *err)
{
    if (status != QD_OK) {
        qd_bytes_deinit(&listing->text);
        return status;
    }
    bool more = listing->offered == listing->page.limit;
    qd_bytes_append_text(&listing->text, "],\"next\":");
    qd_bytes_append_json(&listing->text, more ? json_sprintf("%" PRId64, listing->last_sequence) : json_null());
    qd_bytes_append_text(&listing->text, "}\n");
    return qd_reply_bytes(request, MHD_HTTP_OK, QD_JSON_TYPE, &listing->text, err);
}
