/* A model's local functions: finding them, and keeping the model's opsets true as their nodes move into its graph. */
#ifndef QD_ONNX_FUNCTIONS_H
#define QD_ONNX_FUNCTIONS_H

#include "onnx/wire.h"

typedef struct qd_functions {
    qd_arena *arena;
    qd_map functions;    /* By domain, name and overload. */
    qd_map imports;      /* By function (none for the model) and domain. */
    qd_map idle_domains; /* Those of functions, as long as no other node is of them. */
    QD_LIST(Onnx__Opset *) opsets;
} qd_functions;

/* Deinit it even on failure. */
qd_status qd_functions_init(qd_functions *library, const Onnx__Model *model, qd_arena *arena, qd_error *err);
void qd_functions_deinit(qd_functions *library);

/* The function that the node calls; NULL if it calls none, or the arena has failed. */
const Onnx__Function *qd_functions_find(const qd_functions *library, const Onnx__Node *node);

/* Notes a node that stays in the model. If it comes from a function, it must mean the same at the model's opset. */
qd_status qd_functions_admit(qd_functions *library, const Onnx__Node *node, const Onnx__Function *from, qd_error *err);

/* Gives the model the opsets of the admitted nodes, in place of those of its functions. */
qd_status qd_functions_set_opsets(const qd_functions *library, Onnx__Model *model, qd_error *err);

#endif
