#include "resolve/requests.h"

struct request *requests_add(struct requests *requests, uint64_t handle, uint64_t variable)
{
    if (requests->count == REQUESTS_MAX)
        return NULL;
    while (!requests->free && requests->pool.count <= requests->count + 1)
        (void)VEC_PUSH(requests->pool);
    struct request *pool = requests->pool.at;
    uint32_t number = requests->free ?: requests->pool.count - 1;
    uint32_t oldest = map_get(&requests->oldest_of_handle, handle),
             last = map_get(&requests->last_of_variable, variable);
    struct request *request = &pool[number];

    requests->free = request->next;
    requests->count++;
    request->handle = handle;
    request->variable = variable;
    request->open = true;
    request->overwritten = false;
    request->next = oldest ?: number;
    request->previous = oldest ? pool[oldest].previous : number;
    pool[request->next].previous = pool[request->previous].next = number;
    if (!oldest)
        map_put(&requests->oldest_of_handle, handle, number);
    if (last)
        pool[last].overwritten = true;
    map_put(&requests->last_of_variable, variable, number);
    return request;
}

static bool same_call(const struct request *a, const struct request *b)
{
    return a->event.id == b->event.id && a->event.enter_ns == b->event.enter_ns;
}

struct request *requests_find(const struct requests *requests, uint64_t handle, uint64_t variable)
{
    struct request *pool = requests->pool.at;
    uint32_t oldest = map_get(&requests->oldest_of_handle, handle);

    if (!oldest)
        return NULL;
    uint32_t last = pool[oldest].next == oldest ? 0 : map_get(&requests->last_of_variable, variable);
    if (!last || pool[last].handle != handle)
        return &pool[oldest];
    while (last != oldest && same_call(&pool[last], &pool[pool[last].previous]))
        last = pool[last].previous;
    return &pool[last];
}

struct request *requests_sibling(const struct requests *requests, const struct request *request)
{
    struct request *next = &requests->pool.at[request->next];

    return next->variable == request->variable && same_call(next, request) &&
                   next->event.part > request->event.part
               ? next
               : NULL;
}

void requests_remove(struct requests *requests, struct request *request)
{
    struct request *pool = requests->pool.at;
    uint32_t number = request - pool;

    if (request->next == number)
        map_remove(&requests->oldest_of_handle, request->handle);
    else if (map_get(&requests->oldest_of_handle, request->handle) == number)
        map_put(&requests->oldest_of_handle, request->handle, request->next);
    if (!request->overwritten)
        map_remove(&requests->last_of_variable, request->variable);
    pool[request->next].previous = request->previous;
    pool[request->previous].next = request->next;
    request->open = false;
    request->next = requests->free;
    requests->free = number;
    requests->count--;
}

void requests_free(struct requests *requests)
{
    VEC_FREE(requests->pool);
    map_free(&requests->oldest_of_handle);
    map_free(&requests->last_of_variable);
    *requests = (struct requests){0};
}
