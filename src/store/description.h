/* Records as clients see them, in answers and in callbacks. Each function gives NULL if memory is short. */
#ifndef QD_STORE_DESCRIPTION_H
#define QD_STORE_DESCRIPTION_H

#include "store/types.h"

/* The URIs in its config lose their queries, which may be credentials. */
json_t *qd_job_describe(const qd_job_record *job);

/* In RFC 3339, or null for 0. */
json_t *qd_json_timestamp(qd_timestamp moment);

#endif
