/* The inputs of a job that come by URI. Each becomes an upload of the request's, as if it had been sent in a form, so
 * it is checked and stored like one, and workers never see where it came from. */
#ifndef QD_API_RESOURCES_IMPORTS_H
#define QD_API_RESOURCES_IMPORTS_H

#include "api/http/request.h"

/* `uris` has NULL for each input that is not to be fetched. Nothing is fetched unless all are allowed, and together
 * they are held to --max-upload. A model whose external data lies beside it becomes a tar of all its files. */
qd_status qd_import_inputs(qd_request *request, const char *const uris[QD_INPUT_COUNT], qd_error *err);

#endif
