/* /openapi.yaml */
#include "api/http/reply.h"
#include "api/resources/handlers.h"

/* The build makes these from api/openapi.yaml, with api/embed.sh. */
extern const unsigned char qd_openapi_yaml[];
extern const size_t qd_openapi_yaml_bytes;

qd_status qd_openapi_get(qd_request *request, qd_error *err)
{
    qd_bytes text = {0};
    qd_bytes_append(&text, qd_openapi_yaml, qd_openapi_yaml_bytes);
    return qd_reply_bytes(request, MHD_HTTP_OK, "application/yaml", &text, err);
}
