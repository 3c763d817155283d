#include <string.h>

#include "learn/lesson.h"

#define LEAST_COMMS 6
#define MOST_COMMS 64
#define MAP_BYTES 40
#define MAP_NONE 11
#define MAP_STRIDE_LAST 5
#define CONTEXT_STEP 16 /* the MPICH family keeps the low bits for sub-communicators */

static void learn_name(struct lesson *lesson, uint64_t object)
{
    static const char name[] = "a name that no library uses";
    struct layout *layout = lesson->layout;
    char text[sizeof name];

    if (!MPI(lesson, "Comm_set_name", lesson->comm, lesson_store(lesson, name, sizeof name)))
        return;
    layout->comm_name = lesson_search(lesson, object, 0, name, sizeof name, 1);
    for (uint32_t at = 8; !layout->comm_name && at < OBJECT_BYTES; at += 8) {
        puppet_read(&lesson->main, puppet_word(&lesson->main, object + at), text, sizeof text);
        layout->name_is_pointer = !memcmp(text, name, sizeof name);
        layout->comm_name = layout->name_is_pointer ? at : 0;
    }
}

/* Open MPI's context ids count up. Look-alikes do too, and lie later. */
static bool counts_up(const struct lesson *lesson, const uint64_t *objects, size_t count, uint32_t at)
{
    for (size_t i = 1; i < count; i++)
        if (puppet_int(&lesson->main, objects[i] + at) != puppet_int(&lesson->main, objects[i - 1] + at) + 1)
            return false;
    return true;
}

/* The MPICH family has one id for sending and next to it one for receiving. */
static bool holds_twins(const struct lesson *lesson, const uint64_t *objects, size_t count, uint32_t at,
                        uint32_t bytes)
{
    uint64_t mask = (1ULL << 8 * bytes) - 1, previous = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t word = puppet_word(&lesson->main, objects[i] + at), id = word & mask;
        if (!id || id == previous || id % CONTEXT_STEP || id != (word >> 8 * bytes & mask))
            return false;
        previous = id;
    }
    return true;
}

static void learn_context(struct lesson *lesson, const uint64_t *objects, size_t count)
{
    struct layout *layout = lesson->layout;

    for (uint32_t at = 8; !layout->context[0] && at < OBJECT_BYTES / 4; at += 4) {
        uint32_t twins = holds_twins(lesson, objects, count, at, 2)   ? 2
                         : holds_twins(lesson, objects, count, at, 4) ? 4
                                                                      : 0;
        if (layout->abi != ABI_OPENMPI && twins) {
            layout->context[0] = at;
            layout->context[1] = at + twins;
            layout->context_bytes = twins;
        } else if (layout->abi == ABI_OPENMPI && counts_up(lesson, objects, count, at)) {
            /* With Sessions came an id of 128 bits, whose second half is the old one. */
            bool extended = image_address(lesson->image, "PMPI_Session_init");
            layout->context[0] = at;
            layout->context[1] = extended ? at - 8 : 0;
            layout->context_bytes = extended ? 8 : 4;
        }
    }
}

static void learn_procs(struct lesson *lesson, uint64_t object)
{
    struct layout *layout = lesson->layout;
    uint64_t group = MPI_MAKE(lesson, "Comm_group", lesson->comm), found = 0;
    uint64_t self = puppet_word(&lesson->main, lesson_resolve(lesson, layout->known[KNOWN_SELF_PROC]));
    uint64_t find = image_address(lesson->image, "ompi_proc_find");

    layout->comm_local = lesson_search_word(lesson, object, 0, group);
    layout->comm_remote = lesson_search_word(lesson, object, layout->comm_local, group);
    layout->group_size = lesson_poke(lesson, "Group_size", group, group, false);
    layout->group_rank = lesson_poke(lesson, "Group_rank", group, group, false);
    for (uint32_t at = 8; self && !layout->group_members && at < 128; at += 8)
        if (puppet_word(&lesson->main, puppet_word(&lesson->main, group + at)) == self)
            layout->group_members = at;
    uint64_t name = ODD_TAG, stored = lesson_store(lesson, &name, sizeof name);
    for (uint32_t at = 32; find && self && !layout->proc_name && at < 128 && lesson_copy(lesson); at += 8) {
        puppet_write(&lesson->copy, self + at, &name, sizeof name);
        if (puppet_call(&lesson->copy, lesson->base + find, ARGUMENTS(stored), &found) && found == self)
            layout->proc_name = at;
        puppet_kill(&lesson->copy);
    }
    if (layout->comm_remote && layout->group_size && layout->group_members && layout->proc_name)
        layout->members = MEMBERS_PROCS;
    if (!layout->comm_remote || !layout->group_size)
        layout->comm_rank = 0;
}

/* Alone, we have one member in an encoding that needs no table, and after that an unused local map. */
static bool learn_modes(struct lesson *lesson, uint64_t object)
{
    int32_t words[OBJECT_BYTES / 4];
    size_t count = puppet_read(&lesson->main, object, words, sizeof words) / 4;

    for (size_t i = 2; i + MAP_BYTES / 4 < count; i += 2) {
        if (words[i] < 0 || words[i] > MAP_STRIDE_LAST || words[i + 1] || words[i + 2] != 1 ||
            words[i + MAP_BYTES / 4] != MAP_NONE)
            continue;
        lesson->layout->comm_remote = 4 * i;
        lesson->layout->comm_local = 4 * i + MAP_BYTES;
        lesson->layout->members = MEMBERS_MODES;
        return true;
    }
    return false;
}

static void poke_inter(struct lesson *lesson, struct puppet *puppet, uint64_t object, int32_t inter)
{
    puppet_write(puppet, object + lesson->layout->comm_inter, &inter, sizeof inter);
}

static uint32_t find_remote_group(struct lesson *lesson, uint64_t object, uint64_t group)
{
    uint64_t out = lesson_store(lesson, NULL, 8), none = 0;

    for (uint32_t at = (lesson->layout->comm_remote_size & ~7u) - 32; at < OBJECT_BYTES / 4; at += 8) {
        if (puppet_word(&lesson->main, object + at) || !lesson_copy(lesson))
            continue;
        poke_inter(lesson, &lesson->copy, object, 1);
        puppet_write(&lesson->copy, object + at, &group, sizeof group);
        if (MPI_IN_COPY(lesson, "Comm_remote_group", lesson->comm, out))
            return at;
        puppet_write(&lesson->copy, object + at, &none, sizeof none);
    }
    return 0;
}

static void learn_groups(struct lesson *lesson, uint64_t object)
{
    static const int64_t offset_and_stride[] = {0, 1};
    struct layout *layout = lesson->layout;
    uint64_t group = 0;

    for (uint32_t at = 8; !layout->comm_local && at < OBJECT_BYTES / 4; at += 8) {
        group = puppet_word(&lesson->main, object + at);
        layout->comm_local = lesson_is_object(lesson, group, KIND_GROUP) ? at : 0;
    }
    /* After the handle and the reference count. */
    layout->group_size = layout->comm_local && puppet_int(&lesson->main, group + 8) == 1 ? 8 : 0;
    uint32_t formula = lesson_search(lesson, group, 8, offset_and_stride, sizeof offset_and_stride, 8);
    if (!layout->group_size || formula != 24 || puppet_int(&lesson->main, group + 16) & 1)
        return;
    layout->group_members = formula - 8;
    layout->comm_remote = find_remote_group(lesson, object, group);
    layout->members = MEMBERS_GROUP;
}

static void learn_sizes(struct lesson *lesson, uint64_t object)
{
    struct layout *layout = lesson->layout;

    layout->comm_size = lesson_poke(lesson, "Comm_size", lesson->comm, object, false);
    if (layout->comm_inter) {
        poke_inter(lesson, &lesson->main, object, 1);
        layout->comm_remote_size = lesson_poke(lesson, "Comm_remote_size", lesson->comm, object, false);
        poke_inter(lesson, &lesson->main, object, 0);
    }
    if (!layout->comm_size)
        layout->comm_rank = 0;
    if (layout->abi == ABI_STANDARD && layout->pools[POOL_COMM].builtin) {
        layout->standard_world = layout->pools[POOL_COMM].builtin;
        layout->standard_self = layout->standard_world + layout->pools[POOL_COMM].stride;
    }
}

void learn_comms(struct lesson *lesson)
{
    struct layout *layout = lesson->layout;
    uint64_t objects[MOST_COMMS];
    size_t count = 0;

    do
        objects[count++] = lesson->comm = MPI_MAKE(lesson, "Comm_dup", lesson->world);
    while (lesson->comm && count < MOST_COMMS &&
           (count < LEAST_COMMS || !lesson_is_indirect(lesson, lesson->comm)));
    learn_pool(lesson, POOL_COMM, lesson->comm);
    for (size_t i = 0; i < count; i++)
        objects[i] = lesson_object(lesson, POOL_COMM, objects[i]);
    uint64_t object = objects[count - 1];
    if (!object) {
        lesson->comm = lesson->world;
        return;
    }
    layout->comm_rank = lesson_poke(lesson, "Comm_rank", lesson->comm, object, false);
    layout->comm_inter = lesson_poke(lesson, "Comm_test_inter", lesson->comm, object, true);
    learn_name(lesson, object);
    learn_context(lesson, objects, count);
    if (layout->abi == ABI_OPENMPI) {
        learn_procs(lesson, object);
        return;
    }
    learn_sizes(lesson, object);
    if (!learn_modes(lesson, object))
        learn_groups(lesson, object);
}

void learn_windows(struct lesson *lesson)
{
    struct layout *layout = lesson->layout;
    uint64_t window, memory = lesson_store(lesson, NULL, 8);
    int made = 0;

    do
        window = layout->abi == ABI_OPENMPI
                     ? MPI_MAKE(lesson, "Win_allocate", 8, 1, lesson->info_null, lesson->comm, memory)
                     : MPI_MAKE(lesson, "Win_create_dynamic", lesson->info_null, lesson->comm);
    while (layout->abi == ABI_MPICH && !lesson_is_indirect(lesson, window) && ++made < MOST_COMMS);
    if (layout->abi == ABI_MPICH)
        learn_pool(lesson, POOL_WINDOW, window);
    uint64_t object = lesson_object(lesson, POOL_WINDOW, window);
    if (object && layout->abi == ABI_OPENMPI)
        layout->window_members =
            lesson_search_word(lesson, object, 0, MPI_MAKE(lesson, "Win_get_group", window));
    for (uint32_t at = 8; object && layout->abi != ABI_OPENMPI && !layout->window_members && at < 256;
         at += 8)
        if (lesson_is_object(lesson, puppet_word(&lesson->main, object + at), KIND_COMM))
            layout->window_members = at;
}
