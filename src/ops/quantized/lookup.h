/* quantd:Lookup(codes): any function from one code to another, as a table in the node's attributes. */
#ifndef QD_OPS_QUANTIZED_LOOKUP_H
#define QD_OPS_QUANTIZED_LOOKUP_H

#include "graph/build.h"
#include "kernels/kernels.h"

/* The table is indexed by the stored byte. If it changes nothing, the node is an Identity. */
qd_value *qd_build_lookup(const qd_builder *builder, qd_value *codes, qd_dtype from, qd_dtype to,
                          const uint8_t table[QD_TABLE_BYTES]);

#endif
