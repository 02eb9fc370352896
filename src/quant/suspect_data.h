/* Warnings about data that fits the model, but is unlikely to be what the model will meet. */
#ifndef QD_QUANT_SUSPECT_DATA_H
#define QD_QUANT_SUSPECT_DATA_H

#include "quant/samples.h"

/* Looks at up to 1,024 feeds of each dataset, either of which may have none. It warns if all samples are equal, or if
 * some run from 0 to 255 where they should be normalised. The model must be as it was read, so that any scaling of its
 * own shows. `calibration_samples` gets the number that it saw in the first. */
qd_status qd_warn_of_suspect_data(qd_workshop *shop, const qd_graph *model, const qd_samples datasets[2],
                                  size_t *calibration_samples, qd_error *err);

#endif
