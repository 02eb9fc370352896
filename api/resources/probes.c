/* /healthz and /readyz, and their twins under /v2/health. */
#include "api/http/reply.h"
#include "api/resources/handlers.h"

qd_status qd_probes_live(qd_request *request, qd_error *err)
{
    return qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:b}", "live", true), err);
}

qd_status qd_probes_ready(qd_request *request, qd_error *err)
{
    if (request->service->stopping)
        return qd_fail(err, QD_UNAVAILABLE, "the service is stopping");
    qd_records *records = request->service->store->records;
    if (records->ping(records, err) != QD_OK) {
        err->status = QD_UNAVAILABLE;
        return QD_UNAVAILABLE;
    }
    return qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:b, s:b}", "live", true, "ready", true), err);
}
