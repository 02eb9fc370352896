/* The state of a run just after one of its steps, so that the run can go on from there more than once. It holds only
 * the tensors that are alive at that step. */
#ifndef QD_ENGINE_CHECKPOINT_H
#define QD_ENGINE_CHECKPOINT_H

#include "engine/binding.h"

typedef struct qd_checkpoint {
    qd_binding *binding;
    size_t step;
    bool *leads_to_outputs; /* By step; set for the later ones. */
    qd_tensor *saved;       /* By value id: a reference to a late tensor, or a copy of a placed one. */
} qd_checkpoint;

qd_status qd_checkpoint_take(qd_checkpoint *checkpoint, qd_binding *binding, size_t step, qd_error *err);

/* Puts the binding and the run's memory back, and ends the checkpoint. */
void qd_checkpoint_restore(qd_checkpoint *checkpoint);

#endif
