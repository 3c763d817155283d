/* A flat hash map between 64-bit words, for paths that run once per MPI call: no allocation per entry. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key;
    uint64_t value; /* 0 marks a free slot, so 0 cannot be stored */
};

/* All zeroes is an empty map. */
struct map {
    struct map_slot *slots;
    size_t capacity, count;
};

static inline uint64_t map_mix(uint64_t a, uint64_t b)
{
    uint64_t h = (a ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;

    h = ((h ^ h >> 32) + b) * 0xd6e8feb86659fd93ULL;
    return h ^ h >> 32;
}

/* The key's slot, or the free one where it belongs. The map must have capacity. */
static inline struct map_slot *map_slot_of(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t at = map_mix(key, 0) & mask;

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

/* 0 when the key is absent. */
static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? map_slot_of(map, key)->value : 0;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

static inline void map_put_pointer(struct map *map, uint64_t key, const void *value)
{
    map_put(map, key, (uintptr_t)value);
}

/* Visits each entry. The map must not change meanwhile. */
#define MAP_EACH(slot, map)                                                                                  \
    for (struct map_slot * (slot) = (map)->slots; (slot) && (slot) < (map)->slots + (map)->capacity;         \
         (slot)++)                                                                                           \
        if ((slot)->value)
