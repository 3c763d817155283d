#include "base/map.h"

#include "base/alloc.h"

static void grow(struct map *map)
{
    struct map old = *map;

    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->slots = alloc_zeroed(map->capacity, sizeof *map->slots);
    MAP_EACH (slot, &old)
        *map_slot_of(map, slot->key) = *slot;
    free(old.slots);
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (2 * (map->count + 1) > map->capacity)
        grow(map);
    struct map_slot *slot = map_slot_of(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_slot_of(map, key) - map->slots);

    /* Later entries of the run move up, so that lookups need no tombstones. */
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        size_t home = map_mix(map->slots[at].key, 0) & mask;
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = 0;
    map->count--;
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
