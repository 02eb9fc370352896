/* Whether a finished job kept to its budget, going by its report alone. */
#ifndef QD_QUANT_JUDGE_VERDICT_H
#define QD_QUANT_JUDGE_VERDICT_H

#include <jansson.h>

#include "base/error.h"

/* QD_BUDGET_NOT_MET, with each limit that was missed and the figure reached, if the report says so. Else QD_OK. */
qd_status qd_report_verdict(const json_t *report, qd_error *err);

/* What to do about such a miss: "loosen the budget, or ...". */
const char *qd_report_cure(const json_t *report);

#endif
