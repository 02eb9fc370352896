#include "api/http/last_resort.h"

#include <string.h>

#include "api/http/reply.h"

static const char problem[] = "{\"type\":\"about:blank\",\"title\":\"Service Unavailable\",\"status\":503,"
                              "\"code\":\"out_of_memory\",\"detail\":\"out of memory\"}\n";
static const char v2_error[] = "{\"error\":\"out of memory\"}\n";

static bool prepare(const char *type, const char *text, struct MHD_Response **response)
{
    *response = MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
    return *response && MHD_add_response_header(*response, MHD_HTTP_HEADER_CONTENT_TYPE, type) == MHD_YES;
}

qd_status qd_last_resort_init(qd_last_resort *replies, qd_error *err)
{
    *replies = (qd_last_resort){0};
    if (prepare(QD_PROBLEM_TYPE, problem, &replies->problem) && prepare(QD_JSON_TYPE, v2_error, &replies->v2_error))
        return QD_OK;
    return qd_fail_memory(err);
}

void qd_last_resort_deinit(qd_last_resort *replies)
{
    if (replies->problem)
        MHD_destroy_response(replies->problem);
    if (replies->v2_error)
        MHD_destroy_response(replies->v2_error);
}

bool qd_last_resort_send(const qd_last_resort *replies, qd_request *request)
{
    bool is_v2 = qd_request_is_v2(request);
    request->http_status = MHD_HTTP_SERVICE_UNAVAILABLE;
    request->response_bytes = strlen(is_v2 ? v2_error : problem);
    return MHD_queue_response(request->connection, request->http_status,
                              is_v2 ? replies->v2_error : replies->problem) == MHD_YES;
}
