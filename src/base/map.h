/* A hash map from strings to pointers. Zero one to start it. It borrows its keys. Not thread-safe. */
#ifndef QD_BASE_MAP_H
#define QD_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct qd_map {
    struct qd_map_slot *slots;
    size_t count;
    size_t capacity;
} qd_map;

void qd_map_deinit(qd_map *map);

/* NULL if the key is absent. */
void *qd_map_get(const qd_map *map, const char *key);

/* Adds or replaces an entry. False if memory is short. */
bool qd_map_put(qd_map *map, const char *key, void *value);

#endif
