/* Finds the MPICH family's pools of objects without symbols, by what their descriptors must hold. */
#include "learn/lesson.h"

#define DESCRIPTOR_BYTES 256
#define MOST_STRIDE 65536
#define INDEX_MASK 0x3ffffff

static const unsigned kinds[POOL_LIMIT] = {[POOL_COMM] = KIND_COMM,
                                           [POOL_TYPE] = KIND_TYPE,
                                           [POOL_REQUEST] = KIND_REQUEST,
                                           [POOL_WINDOW] = KIND_WINDOW};

/* In the standard ABI a handle is a pointer to the object, which starts with the handle that is used inside.
 */
static uint32_t inner_handle(const struct lesson *lesson, uint64_t handle)
{
    return lesson->layout->abi == ABI_STANDARD ? (uint32_t)puppet_int(&lesson->main, handle)
                                               : (uint32_t)handle;
}

bool lesson_is_indirect(const struct lesson *lesson, uint64_t handle)
{
    uint32_t inner = inner_handle(lesson, handle);

    /* Not the first of its block, which any stride would find. */
    return lesson->layout->abi == ABI_OPENMPI || !handle || (inner >> 30 == HANDLE_INDIRECT && inner & 0xfff);
}

bool lesson_is_object(const struct lesson *lesson, uint64_t address, unsigned kind)
{
    uint32_t handle = address % 4 ? 0 : (uint32_t)puppet_int(&lesson->main, address);

    return handle >> 30 && (handle >> 26 & 0xf) == kind;
}

static uint64_t object_in(const struct lesson *lesson, const struct pool *pool, uint32_t handle)
{
    uint64_t index = handle & INDEX_MASK, object;

    if (handle >> 30 == HANDLE_INDIRECT) {
        uint64_t table = puppet_word(&lesson->main, lesson->base + pool->table);
        object = puppet_word(&lesson->main, table + (index >> 12) * 8) + (index & 0xfff) * pool->stride;
    } else {
        object = lesson->base + (handle >> 30 == HANDLE_DIRECT ? pool->direct : pool->builtin) +
                 index * pool->stride;
    }
    return handle && pool->stride && (uint32_t)puppet_int(&lesson->main, object) == handle ? object : 0;
}

uint64_t lesson_object(const struct lesson *lesson, enum pool_id id, uint64_t handle)
{
    return lesson->layout->abi == ABI_MPICH ? object_in(lesson, &lesson->layout->pools[id], handle) : handle;
}

struct pool_search {
    const struct lesson *lesson;
    struct pool *pool;
    uint32_t kind, handle;
};

/* A descriptor holds the table's pointer, later the kind and the stride, and then the direct objects'
 * address. */
static bool try_descriptor(void *context, struct place place)
{
    const struct pool_search *search = context;
    const struct lesson *lesson = search->lesson;
    struct pool pool = {.stride = place.word >> 32};

    if ((uint32_t)place.word != search->kind || pool.stride < 32 || pool.stride > MOST_STRIDE ||
        pool.stride % 8)
        return false;
    uint64_t direct = puppet_word(&lesson->main, (place.address + 15) & ~7ULL);
    pool.direct = direct ? direct - lesson->base : 0;
    for (uint64_t back = 8; back <= 48; back += 8) {
        pool.table = (place.address & ~7ULL) - back - lesson->base;
        if (!object_in(lesson, &pool, search->handle))
            continue;
        for (uint32_t next = DESCRIPTOR_BYTES; next; next -= 8)
            if (puppet_word(&lesson->main, place.address + next) == place.word)
                pool.next_pool = next;
        *search->pool = pool;
        return true;
    }
    return false;
}

static bool try_builtin(void *context, struct place place)
{
    const struct pool_search *search = context;

    if ((uint32_t)place.word != search->handle ||
        (uint32_t)puppet_int(&search->lesson->main, place.address + search->pool->stride) !=
            search->handle + 1)
        return false;
    search->pool->builtin = place.address - search->lesson->base;
    return true;
}

void learn_pool(struct lesson *lesson, enum pool_id id, uint64_t handle)
{
    struct pool_search search = {lesson, &lesson->layout->pools[id], kinds[id], inner_handle(lesson, handle)};

    if (lesson->layout->abi == ABI_OPENMPI || !handle ||
        !lesson_scan_library(lesson, try_descriptor, &search))
        return;
    search.handle = (uint32_t)HANDLE_BUILTIN << 30 | kinds[id] << 26;
    if (id == POOL_COMM)
        lesson_scan_library(lesson, try_builtin, &search);
}
