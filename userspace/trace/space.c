#include "trace/space.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/stall.h"
#include "base/units.h"

#define MOST_DEFAULT_FLOOR (1LL << 30)
#define CHECK_BYTES (1 << 20)
#define CHECK_NS (200 * NS_PER_MS)
#define HEADING_BYTES 4096 /* of a recording: without them it is none */

struct limited {
    struct output output;
    struct output *next;
    struct space *space;
    enum space_use use;
    int fd;
    size_t written;
};

static const char *const subjects[SPACE_USES] = {"the logs stop", "the recording stops"};
static const char *const sequels[SPACE_USES] = {"The recording goes on, and the summary stays exact",
                                                "The summary stays exact"};

static int64_t default_floor(const struct statvfs *state)
{
    int64_t quarter = (int64_t)(state->f_blocks * state->f_frsize / 4);

    return quarter < MOST_DEFAULT_FLOOR ? quarter : MOST_DEFAULT_FLOOR;
}

bool space_allows(int fd, int64_t min_free_bytes, int64_t bytes)
{
    struct statvfs state;

    return fstatvfs(fd, &state) || !state.f_blocks ||
           (int64_t)(state.f_bavail * state.f_frsize) - bytes >= (min_free_bytes ?: default_floor(&state));
}

static void check_free(struct space *space, int fd)
{
    struct statvfs state;

    if (space->unchecked < CHECK_BYTES && space->checked_ns && clock_now_ns() - space->checked_ns < CHECK_NS)
        return;
    space->checked_ns = clock_now_ns();
    space->unchecked = 0;
    stall_begin();
    bool known = !fstatvfs(fd, &state) && state.f_blocks;
    stall_end();
    space->free_bytes = known ? (int64_t)(state.f_bavail * state.f_frsize) : INT64_MAX;
    if (known && !space->min_free_bytes)
        space->min_free_bytes = default_floor(&state);
}

static bool has_room(struct limited *limited, int64_t bytes)
{
    struct space *space = limited->space;
    bool logs = limited->use == SPACE_LOGS;

    if (!logs && (space->closing || limited->written < HEADING_BYTES))
        return true;
    if (space->stopped[limited->use])
        return false;
    check_free(space, limited->fd);
    bool too_large =
        space->max_bytes && space->written + bytes > (logs ? space->max_bytes / 4 * 3 : space->max_bytes);
    if (!too_large && space->free_bytes - space->unchecked - bytes >= space->min_free_bytes / (logs ? 1 : 2))
        return true;
    space->stopped[limited->use] = true;
    if (too_large)
        log_warn("%s here, to keep within --max-size %s. %s", subjects[limited->use],
                 units_bytes((double)space->max_bytes).text, sequels[limited->use]);
    else
        log_warn("%s here, to keep free space in %s (--min-free %s; -o names another folder). %s",
                 subjects[limited->use], space->folder, units_bytes((double)space->min_free_bytes).text,
                 sequels[limited->use]);
    return false;
}

static int limited_write(struct output *output, const void *data, size_t bytes)
{
    struct limited *limited = (struct limited *)output;
    struct space *space = limited->space;

    if (!has_room(limited, (int64_t)bytes))
        return -EFBIG;
    int err = limited->next->write(limited->next, data, bytes);
    if (err && !space->told[limited->use])
        log_warn("cannot write to %s: %s. What is missing will be counted; -o names another folder",
                 space->folder, strerror(-err));
    space->told[limited->use] |= err != 0;
    limited->written += err ? 0 : bytes;
    space->written += err ? 0 : (int64_t)bytes;
    space->unchecked += (int64_t)bytes;
    return err;
}

static int limited_close(struct output *output)
{
    struct limited *limited = (struct limited *)output;
    int err = limited->next->close(limited->next);

    free(limited);
    return err;
}

struct output *space_output(struct space *space, enum space_use use, int fd)
{
    struct limited *limited = alloc_zeroed(1, sizeof *limited);

    *limited = (struct limited){{limited_write, limited_close}, output_to_fd(fd), space, use, fd, 0};
    return &limited->output;
}

static int reserved_write(struct output *output, const void *data, size_t bytes)
{
    struct output *next = ((struct limited *)output)->next;

    return next->write(next, data, bytes);
}

static int reserved_close(struct output *output)
{
    int fd = ((struct limited *)output)->fd;

    /* Gives back what was not needed. */
    (void)!ftruncate(fd, lseek(fd, 0, SEEK_CUR));
    return limited_close(output);
}

struct output *space_reserved_output(int fd, int64_t bytes)
{
    struct limited *limited = alloc_zeroed(1, sizeof *limited);

    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, bytes);
    *limited =
        (struct limited){.output = {reserved_write, reserved_close}, .next = output_to_fd(fd), .fd = fd};
    return &limited->output;
}
