/* What the process uses, under the names that Prometheus's own libraries give it. */
#ifndef QD_API_METRICS_PROCESS_H
#define QD_API_METRICS_PROCESS_H

#include "api/metrics/exposition.h"

/* What the system does not tell, as where there is no /proc, is left out. */
void qd_expose_process(qd_exposition *out);

#endif
