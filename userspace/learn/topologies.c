/* Finds how many neighbours a communicator has, by following the same pointers in several of them. */
#include "learn/lesson.h"

#define MOST_DEPTH 3
#define OUTER_BYTES 1024
#define INNER_BYTES 256
#define POOLED_BYTES 48
#define MOST_KIND 0x400

/* Two samples of each kind, since one small number could be there by chance. */
enum {
    CART,
    OTHER_CART,
    GRAPH,
    OTHER_GRAPH,
    DISTRIBUTED,
    OTHER_DISTRIBUTED,
    SAMPLES
};
static const int32_t sizes[SAMPLES] = {7, 9, 11, 13, 5, 14}, out_degrees[] = {6, 15};

struct search {
    const struct lesson *lesson;
    size_t count;
    const int32_t *wanted; /* NULL: values that tell the kinds apart */
    int32_t found[SAMPLES];
    struct path path;
    bool array; /* the value is the first of one */
};

static bool is_wanted(struct search *search, int32_t (*memory)[OUTER_BYTES / 4], size_t at)
{
    int32_t *found = search->found;
    bool good = true;

    for (size_t i = 0; i < search->count; i++) {
        found[i] = memory[i][at];
        good &= search->wanted
                    ? found[i] == search->wanted[i]
                    : found[i] > 0 && found[i] <= MOST_KIND && (i % 2 == 0 || found[i] == found[i - 1]);
    }
    return good && (search->wanted || (found[CART] != found[GRAPH] && found[CART] != found[DISTRIBUTED] &&
                                       found[GRAPH] != found[DISTRIBUTED]));
}

/* Past its end lies whatever was allocated next, which differs in a real job. malloc keeps the size before
 * it. */
static size_t size_of(const struct search *search, uint64_t object)
{
    uint64_t chunk = puppet_word(&search->lesson->main, object - 8) & ~7ULL;

    if (object % 16 || chunk % 16 || chunk < 32 || chunk > OBJECT_BYTES)
        return POOLED_BYTES;
    return chunk - 8 < INNER_BYTES ? chunk - 8 : INNER_BYTES;
}

static bool descend(struct search *search, const uint64_t *objects,
                    unsigned depth) // NOLINT(misc-no-recursion)
{
    int32_t memory[SAMPLES][OUTER_BYTES / 4] = {0};
    bool last = depth == search->path.depth;
    size_t bytes = last && search->array ? 4 : depth ? size_of(search, objects[0]) : OUTER_BYTES;

    for (size_t i = 0; i < search->count; i++)
        if (objects[i] < LAYOUT_FIRST_POINTER || objects[i] % 4 || (i && objects[i] == objects[i - 1]) ||
            !puppet_read(&search->lesson->main, objects[i], memory[i], bytes))
            return false;
    for (size_t at = 0; at < bytes / 4; at += last ? 1 : 2) {
        uint64_t next[SAMPLES] = {0};
        search->path.at[depth] = 4 * at;
        for (size_t i = 0; !last && i < search->count; i++)
            next[i] = (uint64_t)memory[i][at + 1] << 32 | (uint32_t)memory[i][at];
        if (last ? is_wanted(search, memory, at)
                 : next[0] - objects[0] >= bytes && descend(search, next, depth + 1))
            return true;
    }
    return false;
}

static struct path find(struct search *search, const uint64_t *objects, size_t count, const int32_t *wanted)
{
    search->count = count;
    search->wanted = wanted;
    for (search->path.depth = 1; search->path.depth <= MOST_DEPTH; search->path.depth++)
        if (descend(search, objects, 0))
            return search->path;
    return (struct path){0};
}

void learn_topologies(struct lesson *lesson)
{
    static const int32_t ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    struct layout *layout = lesson->layout;
    uint64_t one = lesson_store(lesson, ones, sizeof ones), zero = lesson_store(lesson, NULL, sizeof ones);
    uint64_t objects[SAMPLES];
    struct search search = {.lesson = lesson};

    for (int i = 0; i < 2; i++) {
        objects[CART + i] = MPI_MAKE(lesson, "Cart_create", lesson->world, sizes[CART + i], one, zero, 0);
        objects[GRAPH + i] = MPI_MAKE(lesson, "Graph_create", lesson->world, 1,
                                      lesson_store(lesson, &sizes[GRAPH + i], 4), zero, 0);
        objects[DISTRIBUTED + i] =
            MPI_MAKE(lesson, "Dist_graph_create_adjacent", lesson->world, sizes[DISTRIBUTED + i], zero, one,
                     out_degrees[i], zero, one, lesson->info_null, 0);
    }
    for (int i = 0; i < SAMPLES; i++)
        objects[i] = lesson_object(lesson, POOL_COMM, objects[i]);
    layout->cart_dimensions = find(&search, objects + CART, 2, sizes + CART);
    search.array = true;
    layout->graph_index = find(&search, objects + GRAPH, 2, sizes + GRAPH);
    search.array = false;
    layout->in_degree = find(&search, objects + DISTRIBUTED, 2, sizes + DISTRIBUTED);
    layout->out_degree = find(&search, objects + DISTRIBUTED, 2, out_degrees);
    layout->topology_kind = find(&search, objects, SAMPLES, NULL);
    for (size_t i = 0; i < TOPOLOGY_LIMIT; i++)
        layout->topology_kinds[i] = search.found[2 * i];
}
