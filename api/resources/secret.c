/* /callback-secret */
#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "net/uri/policy.h"

qd_status qd_callback_secret_get(qd_request *request, qd_error *err)
{
    const qd_service *service = request->service;
    if (service->has_secret_file)
        return qd_fail(err, QD_NOT_FOUND, "callbacks are signed with --callback-secret-file, which is never given out");
    if (!service->uris->allows_http)
        return qd_fail(err, QD_NOT_FOUND, "the service sends no callbacks: it has no http or https in --allow-uri");
    qd_records *records = service->store->records;
    qd_id secret;
    QD_TRY(records->outbox->secret(records, &secret, err));
    QD_TRY(qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:s}", "secret", secret.text), err));
    return qd_reply_header(request, MHD_HTTP_HEADER_CACHE_CONTROL, err, "no-store");
}
