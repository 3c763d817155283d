#include "base/heap.h"

#include <stdbool.h>

static bool before(struct heap_item a, struct heap_item b)
{
    return a.key < b.key || (a.key == b.key && a.value < b.value);
}

static void rise(struct heap_item *items, size_t at, struct heap_item item)
{
    for (; at && before(item, items[(at - 1) / 2]); at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = item;
}

void heap_push(struct heap *heap, int64_t key, uint64_t value)
{
    (void)VEC_PUSH(heap->items);
    rise(heap->items.at, heap->items.count - 1, (struct heap_item){key, value});
}

struct heap_item heap_pop(struct heap *heap)
{
    struct heap_item *items = heap->items.at, top = items[0];
    size_t count = --heap->items.count, at = 0;

    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && before(items[child + 1], items[child]);
        items[at] = items[child];
    }
    rise(items, at, items[count]);
    return top;
}
