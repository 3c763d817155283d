#include "store/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

#define WINDOW_BYTES (64 << 10)
/* Headers that lie about their bodies could otherwise make the search quadratic. */
#define MAX_WASTED_BYTES (4ULL * CHUNK_MAX_BYTES)

static int read_pipe(struct source *source, const char *path, size_t limit)
{
    source->piped.at = (uint8_t *)io_read_file(AT_FDCWD, path, limit + 1, &source->piped.count);
    source->size = source->piped.capacity = source->piped.count;
    return !source->piped.at ? -errno : source->size > limit ? -EFBIG : 0;
}

int source_open(struct source *source, const char *path, size_t pipe_limit)
{
    struct stat status;

    *source = (struct source){.fd = -1};
    if (stat(path, &status))
        return -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return -ENODEV;
    if (S_ISFIFO(status.st_mode))
        return read_pipe(source, path, pipe_limit);
    /* /dev/fd/N of a deleted file has no real path, and can be opened again as it is. */
    source->path = realpath(path, NULL);
    if (!source->path)
        source->path = alloc_string(path);
    return 0;
}

void source_close(struct source *source)
{
    source_end(source);
    free(source->path);
    VEC_FREE(source->piped);
}

int source_begin(struct source *source)
{
    struct stat status;

    if (!source->path)
        return 0;
    source->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (source->fd < 0)
        return -errno;
    source->size = fstat(source->fd, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return 0;
}

void source_end(struct source *source)
{
    io_close(&source->fd);
}

bool source_read(struct source *source, uint64_t offset, size_t count, struct bytes *out)
{
    out->count = 0;
    if (offset > source->size || count > source->size - offset)
        return false;
    bytes_reserve(out, count);
    if (!source->path)
        memcpy(out->at, source->piped.at + offset, count);
    else if (lseek(source->fd, (off_t)offset, SEEK_SET) < 0 || io_read_all(source->fd, out->at, count))
        return false;
    out->count = count;
    return true;
}

/* Moves *offset to the next sound header. The usual case, that one is right there, reads no more than it. */
static bool find_header(struct source *source, uint64_t *offset, struct chunk_header *header,
                        struct bytes *window)
{
    for (size_t wanted = sizeof *header; *offset + sizeof *header <= source->size;
         wanted = wanted < WINDOW_BYTES ? 2 * wanted : wanted) {
        size_t count = source->size - *offset < wanted ? (size_t)(source->size - *offset) : wanted;
        size_t starts = count - sizeof *header + 1;
        /* An unreadable stretch is damage like any other. */
        const uint8_t *at = source_read(source, *offset, count, window) ? window->at : NULL;
        for (; at && (at = memchr(at, CHUNK_MAGIC[0], starts - (size_t)(at - window->at))); at++) {
            memcpy(header, at, sizeof *header);
            if (chunk_header_is_sound(header)) {
                *offset += (uint64_t)(at - window->at);
                return true;
            }
        }
        *offset += starts;
    }
    return false;
}

bool source_find_chunk(struct source *source, uint64_t *offset, struct chunk_header *header,
                       struct bytes *packed)
{
    uint64_t wasted = 0, start = *offset;

    for (uint64_t at = start;
         wasted < MAX_WASTED_BYTES + (at - start) && find_header(source, &at, header, packed); at++) {
        if (source_read(source, at + sizeof *header, header->packed_bytes, packed) &&
            chunk_body_is_sound(header, packed->at)) {
            *offset = at;
            return true;
        }
        wasted += packed->count;
    }
    return false;
}
