#include "learn/lesson.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"

#define PAGE 4096
#define PAGES_AT_ONCE 512
#define PAGE_IS_THERE (3ULL << 62) /* present or swapped */
#define POKED 1234

bool lesson_call(struct lesson *lesson, struct puppet *puppet, const char *name, const uint64_t *arguments,
                 size_t count)
{
    char symbol[64];
    uint64_t result = 0;

    snprintf(symbol, sizeof symbol, "PMPI_%s", name);
    uint64_t address = image_address(lesson->image, symbol);
    bool worked =
        address && puppet_call(puppet, lesson->base + address, arguments, count, &result) && !(int)result;
    if (!worked && puppet == &lesson->main)
        log_debug("calibration: %s %s", symbol,
                  !address      ? "is not there"
                  : puppet->pid ? "failed"
                                : "crashed or hung");
    return worked;
}

uint64_t lesson_make(struct lesson *lesson, const char *name, const uint64_t *arguments, size_t count)
{
    uint64_t all[PUPPET_MAX_ARGUMENTS];

    memcpy(all, arguments, count * sizeof *all);
    all[count] = lesson_store(lesson, NULL, sizeof *all);
    return lesson_call(lesson, &lesson->main, name, all, count + 1) ? lesson_handle_at(lesson, all[count])
                                                                    : 0;
}

uint64_t lesson_store(struct lesson *lesson, const void *data, size_t bytes)
{
    uint64_t address = lesson->main.scratch + lesson->used;

    lesson->used += (bytes + 15) & ~15ULL;
    if (data)
        puppet_write(&lesson->main, address, data, bytes);
    return address;
}

uint64_t lesson_handle_at(const struct lesson *lesson, uint64_t address)
{
    uint64_t word = puppet_word(&lesson->main, address);

    return lesson->layout->constants.handle_bytes == 4 ? (uint32_t)word : word;
}

bool lesson_copy(struct lesson *lesson)
{
    return lesson->copy.pid || puppet_fork(&lesson->main, &lesson->copy);
}

struct anchor lesson_anchor(const struct lesson *lesson, const char *symbol)
{
    uint64_t slot = image_slot(lesson->image, symbol), address = image_address(lesson->image, symbol);

    return (struct anchor){.value = slot ?: address,
                           .kind = slot      ? ANCHOR_SLOT
                                   : address ? ANCHOR_LIBRARY
                                             : ANCHOR_NONE};
}

uint64_t lesson_resolve(const struct lesson *lesson, struct anchor anchor)
{
    if (anchor.kind == ANCHOR_SLOT)
        return puppet_word(&lesson->main, lesson->base + anchor.value) + anchor.delta;
    return anchor.kind == ANCHOR_LIBRARY ? lesson->base + anchor.value : anchor.value;
}

int lesson_maps(const struct lesson *lesson, struct maps *maps)
{
    struct process process;
    int err = process_open(&process, lesson->main.pid);

    *maps = (struct maps){0};
    if (!err)
        err = maps_read(maps, &process);
    process_close(&process);
    return err;
}

uint32_t lesson_search(const struct lesson *lesson, uint64_t object, uint32_t after, const void *value,
                       size_t bytes, uint32_t step)
{
    uint8_t memory[OBJECT_BYTES];
    size_t size = object ? puppet_read(&lesson->main, object, memory, sizeof memory) : 0;

    for (uint32_t at = after + step; at + bytes <= size; at += step)
        if (!memcmp(memory + at, value, bytes))
            return at;
    return 0;
}

uint32_t lesson_search_word(const struct lesson *lesson, uint64_t object, uint32_t after, uint64_t value)
{
    return value ? lesson_search(lesson, object, after, &value, sizeof value, sizeof value) : 0;
}

static bool scan_page(const struct lesson *lesson, uint64_t page,
                      bool (*visit)(void *context, struct place place), void *context)
{
    uint8_t memory[PAGE + 4];
    struct place place;

    puppet_read(&lesson->main, page, memory, sizeof memory);
    for (size_t at = 0; at < PAGE; at += 4) {
        place.address = page + at;
        memcpy(&place.word, memory + at, sizeof place.word);
        if (place.word && visit(context, place))
            return true;
    }
    return false;
}

/* Intel MPI has 150 MB of data that it never touches. */
bool lesson_scan(const struct lesson *lesson, uint64_t start, uint64_t size,
                 bool (*visit)(void *context, struct place place), void *context)
{
    uint64_t states[PAGES_AT_ONCE];
    char path[64];
    bool found = false;

    snprintf(path, sizeof path, "/proc/%d/pagemap", lesson->main.pid);
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    for (uint64_t first = start / PAGE; !found && first * PAGE < start + size; first += PAGES_AT_ONCE) {
        if (pread(pagemap, states, sizeof states, (off_t)(first * sizeof *states)) != sizeof states)
            memset(states, 0xff, sizeof states);
        for (size_t i = 0; !found && i < PAGES_AT_ONCE && (first + i) * PAGE < start + size; i++)
            found = states[i] & PAGE_IS_THERE && scan_page(lesson, (first + i) * PAGE, visit, context);
    }
    io_close(&pagemap);
    return found;
}

bool lesson_scan_library(const struct lesson *lesson, bool (*visit)(void *context, struct place place),
                         void *context)
{
    struct image_segment data = image_data(lesson->image);

    return lesson_scan(lesson, lesson->base + data.address, data.size, visit, context);
}

uint32_t lesson_poke(struct lesson *lesson, const char *getter, uint64_t handle, uint64_t object, bool flag)
{
    int32_t memory[OBJECT_BYTES / 4];
    uint64_t out = lesson_store(lesson, NULL, 8);
    uint32_t found = 0;

    puppet_kill(&lesson->copy);
    if (!object || !MPI(lesson, getter, handle, out))
        return 0;
    int32_t before = puppet_int(&lesson->main, out);
    size_t count = puppet_read(&lesson->main, object, memory, sizeof memory) / 4;
    for (uint32_t i = 1; !found && i < count && lesson_copy(lesson); i++) {
        int32_t poked = flag ? memory[i] | 1 : POKED;
        if (flag ? poked == memory[i] : memory[i] != before)
            continue;
        puppet_write(&lesson->copy, object + 4ULL * i, &poked, 4);
        if (MPI_IN_COPY(lesson, getter, handle, out) && puppet_int(&lesson->copy, out) == (flag ? 1 : POKED))
            found = 4 * i;
        puppet_write(&lesson->copy, object + 4ULL * i, &memory[i], 4);
    }
    puppet_kill(&lesson->copy);
    return found;
}
