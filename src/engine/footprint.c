#include "engine/footprint.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "engine/program.h"

typedef struct extent {
    uintptr_t begin;
    uintptr_t end;
} extent;

typedef QD_LIST(extent) extent_list;

static bool list_mapped(const qd_program *program, extent_list *extents)
{
    for (size_t id = 0; id < program->graph->values.count; id++) {
        const qd_tensor *weight = qd_value_constant(program->graph->values.items[id]);
        if (!weight || !weight->buffer || !weight->buffer->mapped)
            continue;
        uintptr_t begin = (uintptr_t)weight->data;
        if (!qd_list_push(extents, (extent){begin, begin + qd_tensor_bytes(weight)}))
            return false;
    }
    for (size_t i = 0; i < program->bodies.count; i++)
        if (!list_mapped(program->bodies.items[i], extents))
            return false;
    return true;
}

static int by_address(const void *a, const void *b)
{
    uintptr_t first = ((const extent *)a)->begin;
    uintptr_t second = ((const extent *)b)->begin;
    return (first > second) - (first < second);
}

static size_t covered_bytes(extent_list *extents)
{
    if (extents->count > 0)
        qsort(extents->items, extents->count, sizeof(extent), by_address);
    size_t bytes = 0;
    uintptr_t reached = 0;
    for (size_t i = 0; i < extents->count; i++) {
        uintptr_t begin = QD_MAX(reached, extents->items[i].begin);
        reached = QD_MAX(reached, extents->items[i].end);
        bytes += reached - begin;
    }
    return bytes;
}

qd_status qd_program_mapped_bytes(const qd_program *program, size_t *bytes, qd_error *err)
{
    extent_list extents = {0};
    bool is_listed = list_mapped(program, &extents);
    *bytes = covered_bytes(&extents);
    qd_free(extents.items);
    return is_listed ? QD_OK : qd_fail_memory(err);
}
