#include "base/map.h"

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

typedef struct qd_map_slot {
    const char *key;
    void *value;
} slot;

void qd_map_deinit(qd_map *map)
{
    qd_free(map->slots);
    *map = (qd_map){0};
}

/* FNV-1a. */
static uint64_t hash(const char *key)
{
    uint64_t state = 0xcbf29ce484222325U;
    for (; *key; key++)
        state = (state ^ (unsigned char)*key) * 0x100000001b3U;
    return state ^ (state >> 32);
}

/* The key's slot, or the free one where it belongs. The capacity is a power of two, and never full. */
static slot *find(const qd_map *map, const char *key)
{
    size_t mask = map->capacity - 1;
    size_t at = hash(key) & mask;
    while (map->slots[at].key && strcmp(map->slots[at].key, key) != 0)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static bool grow(qd_map *map)
{
    qd_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 64};
    grown.slots = QD_NEW_ARRAY(slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *find(&grown, map->slots[i].key) = map->slots[i];
    qd_free(map->slots);
    *map = grown;
    return true;
}

void *qd_map_get(const qd_map *map, const char *key)
{
    return map->count ? find(map, key)->value : NULL;
}

bool qd_map_put(qd_map *map, const char *key, void *value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    slot *entry = find(map, key);
    map->count += !entry->key;
    *entry = (slot){key, value};
    return true;
}
