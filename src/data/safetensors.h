/* The safetensors format: the length of a JSON header, that header, and the arrays' little-endian elements. */
#ifndef QD_DATA_SAFETENSORS_H
#define QD_DATA_SAFETENSORS_H

#include "data/source.h"

extern const qd_format qd_format_safetensors;

#endif
