/* Finds the globals that point to a request that was just freed, and in Open MPI the code that frees one. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/io.h"
#include "learn/lesson.h"

#define MOST_CANDIDATES 16
#define FREE_LIST_BYTES 512
#define BAD_CODE 0x20

struct candidates {
    uint64_t wanted;
    uint64_t at[MOST_CANDIDATES];
    size_t count;
};

static bool collect(void *context, struct place place)
{
    struct candidates *candidates = context;

    if (place.word == candidates->wanted && place.address % 8 == 0)
        candidates->at[candidates->count++] = place.address;
    return candidates->count == MOST_CANDIDATES;
}

/* The head of the free list follows the request that was freed last, whichever that is. */
static void learn_free_list(struct lesson *lesson)
{
    struct candidates candidates = {.wanted = lesson_receive(lesson, ODD_TAG)};

    if (!candidates.wanted)
        return;
    lesson_scan_library(lesson, collect, &candidates);
    MPI_MAKE(lesson, "Irecv", lesson->main.scratch, 0, lesson->byte, 0, 0, lesson->comm);
    uint64_t other = lesson_receive(lesson, ODD_TAG);
    for (size_t i = candidates.count; other != candidates.wanted && i--;)
        if (puppet_word(&lesson->main, candidates.at[i]) == other)
            lesson->layout->known[KNOWN_FREED_RECV] =
                (struct anchor){.value = candidates.at[i] - lesson->base, .kind = ANCHOR_LIBRARY};
}

/*
 * ob1 keeps one request for blocking receives. Where ob1 is a module of its own, the way there is through the
 * free list, which holds the address of its class of request.
 */
static void learn_cached(struct lesson *lesson, const struct maps *maps)
{
    struct candidates candidates = {0};
    uint64_t list = image_address(lesson->image, "mca_pml_base_recv_requests");
    uint64_t class = puppet_word(&lesson->main, lesson_receive(lesson, ODD_TAG));
    uint32_t slot = lesson_search_word(lesson, lesson->base + list, 0, class);
    const struct mapping *module = maps_find(maps, class);

    /* A blocking receive takes the head of the free list, and keeps it. */
    candidates.wanted =
        puppet_word(&lesson->main, lesson_resolve(lesson, lesson->layout->known[KNOWN_FREED_RECV]));
    if (!list || !slot || slot > FREE_LIST_BYTES || !module ||
        !MPI_MAKE(lesson, "Isend", lesson->main.scratch, 1, lesson->byte, 0, ODD_TAG, lesson->comm) ||
        !MPI(lesson, "Recv", lesson_store(lesson, NULL, 1), 1, lesson->byte, 0, ODD_TAG, lesson->comm, 0))
        return;
    struct image_segment data = image_data(lesson->image);
    if (class - lesson->base - data.address < data.size)
        lesson_scan_library(lesson, collect, &candidates);
    else
        lesson_scan(lesson, module->start, 2 * (module->end - module->start), collect, &candidates);
    if (candidates.count == 1)
        lesson->layout->known[KNOWN_LAST_RECV] =
            (struct anchor){list + slot, (int32_t)(candidates.at[0] - class), ANCHOR_SLOT};
}

void learn_leftovers(struct lesson *lesson)
{
    struct maps maps;

    if (!lesson->layout->request_status)
        return;
    learn_free_list(lesson);
    if (lesson->layout->abi == ABI_OPENMPI && !lesson_maps(lesson, &maps)) {
        learn_cached(lesson, &maps);
        maps_free(&maps);
    }
}

/* The pointer to code in a request that MPI_Request_free calls, with the address of the handle. */
static uint64_t free_function(struct lesson *lesson, const struct maps *maps, uint64_t request)
{
    uint64_t variable = lesson_store(lesson, &request, sizeof request), bad = BAD_CODE;

    for (uint32_t at = 8; request && at < 256; at += 8) {
        uint64_t code = puppet_word(&lesson->main, request + at);
        const struct mapping *mapping = maps_find(maps, code);
        puppet_kill(&lesson->copy);
        if (!mapping || !mapping->executable || !lesson_copy(lesson))
            continue;
        puppet_write(&lesson->copy, request + at, &bad, sizeof bad);
        MPI_IN_COPY(lesson, "Request_free", variable);
        if (lesson->copy.last.rip == BAD_CODE && lesson->copy.last.rdi == variable)
            return code;
    }
    return 0;
}

static void place_free_probe(struct lesson *lesson, const struct maps *maps, uint64_t code)
{
    struct learned *learned = lesson->learned;
    const struct mapping *mapping = maps_find(maps, code);
    int fd = mapping ? open(mapping->path, O_RDONLY | O_CLOEXEC) : -1;
    struct image *image = fd < 0 ? NULL : image_open(fd);

    if (image && (!learned->free_count || !strcmp(learned->free_module, mapping_name(mapping)))) {
        /* Linkers give the code of a shared object addresses that equal its offsets; the check follows. */
        uint64_t address = code - mapping->start + mapping->offset;
        struct image_segment segment = image_code_at(image, address);
        snprintf(learned->free_module, sizeof learned->free_module, "%s", mapping_name(mapping));
        if (segment.address == segment.offset && !hash_file(fd, learned->free_module_hash) &&
            survey_place(&learned->free_points[learned->free_count], image, address,
                         image_function_size(image, address), 1, 1))
            learned->free_count++;
    }
    image_close(image);
    io_close(&fd);
}

void learn_free_functions(struct lesson *lesson)
{
    static const char *const makers[LEARN_MAX_FREE_POINTS] = {"Irecv", "Issend"};
    struct maps maps;

    if (lesson->layout->abi != ABI_OPENMPI || !lesson->layout->request_status || lesson_maps(lesson, &maps))
        return;
    for (size_t i = 0; i < COUNT_OF(makers); i++) {
        uint64_t request =
            MPI_MAKE(lesson, makers[i], lesson->main.scratch, 0, lesson->byte, 0, 100 + i, lesson->comm);
        place_free_probe(lesson, &maps, free_function(lesson, &maps, request));
    }
    maps_free(&maps);
}
