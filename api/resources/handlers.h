/* The handlers of routes.c, by the file that has them. */
#ifndef QD_API_RESOURCES_HANDLERS_H
#define QD_API_RESOURCES_HANDLERS_H

#include "api/http/request.h"

qd_handler qd_quantize_admit, qd_quantize_post;

qd_handler qd_jobs_list, qd_jobs_get, qd_jobs_delete, qd_jobs_cancel;
qd_handler qd_jobs_get_model, qd_jobs_get_report, qd_jobs_get_page;

qd_handler qd_callback_secret_get;

/* events.c */
qd_handler qd_jobs_get_events;

/* files.c */
qd_handler qd_files_admit, qd_models_post, qd_models_list, qd_models_get, qd_models_delete, qd_models_get_file;
qd_handler qd_datasets_post, qd_datasets_list, qd_datasets_get, qd_datasets_delete, qd_datasets_get_file;

qd_handler qd_names_list, qd_names_get, qd_names_put, qd_names_delete;

qd_handler qd_v2_get_server, qd_v2_get_model, qd_v2_get_ready, qd_v2_infer;

qd_handler qd_probes_live, qd_probes_ready;

qd_handler qd_metrics_get;

qd_handler qd_openapi_get;

qd_handler qd_console_get;

#endif
