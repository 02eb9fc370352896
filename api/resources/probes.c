/* /healthz and /readyz, and their twins under /v2/health. */
#include "api/http/reply.h"
#include "api/resources/handlers.h"
#include "base/log.h"

qd_status qd_probes_live(qd_request *request, qd_error *err)
{
    return qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:b}", "live", true), err);
}

/* A full disk is no fault here: inference and downloads go on, and the deletions that cure it must get through. */
static const char *find_fault(qd_store *store, qd_error *cause)
{
    if (store->records->ping(store->records, cause) != QD_OK)
        return "the records do not answer";
    if (store->blobs->ping(store->blobs, cause) != QD_OK)
        return "the blobs cannot be written";
    if (qd_local_path_check_writable(&store->scratch, cause) != QD_OK)
        return "the scratch folder cannot be written";
    return NULL;
}

qd_status qd_probes_ready(qd_request *request, qd_error *err)
{
    if (request->service->stopping)
        return qd_fail(err, QD_UNAVAILABLE, "the service is stopping");
    qd_error cause;
    const char *fault = find_fault(request->service->store, &cause);
    if (!fault)
        return qd_reply_json(request, MHD_HTTP_OK, json_pack("{s:b, s:b}", "live", true, "ready", true), err);

    /* Anybody may ask, so paths and hosts are for the log alone. */
    qd_log(QD_LOG_ERROR, "%s", cause.message);
    return qd_fail(err, QD_UNAVAILABLE, "%s: the service's log has the cause", fault);
}
