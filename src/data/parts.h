/* A collection of files that are each in a format of their own, and each hold a part of the samples. */
#ifndef QD_DATA_PARTS_H
#define QD_DATA_PARTS_H

#include "data/source.h"

extern const qd_format qd_format_parts;

#endif
