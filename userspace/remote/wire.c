#include "remote/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MARK '\x1e'
#define ESCAPE '\x1f'
#define ESCAPED_BIT 0x40
#define LONGEST_LINE (2 * WIRE_PIECE_BYTES + 4096)

static char *make_room(struct bytes *bytes, size_t count)
{
    if (bytes->start && bytes->start >= bytes_count(bytes)) {
        memmove(bytes->at, bytes->at + bytes->start, bytes_count(bytes));
        bytes->end -= bytes->start;
        bytes->start = 0;
    }
    if (!bytes->at || bytes->end + count > bytes->capacity) {
        bytes->capacity = MAX(2 * bytes->capacity, bytes->end + count + 1);
        bytes->at = alloc_resize(bytes->at, bytes->capacity, 1);
    }
    return bytes->at + bytes->end;
}

void bytes_add(struct bytes *bytes, const void *data, size_t count)
{
    memcpy(make_room(bytes, count), data, count);
    bytes->end += count;
}

char *bytes_line(struct bytes *bytes, size_t limit, size_t *length)
{
    if (!bytes_count(bytes))
        return NULL;
    char *line = bytes->at + bytes->start, *end = memchr(line, '\n', MIN(bytes_count(bytes), limit + 1));
    if (!end && bytes_count(bytes) <= limit)
        return NULL;
    *length = end ? (size_t)(end - line) : limit;
    line[*length] = '\0';
    bytes->start += *length + 1;
    return line;
}

bool bytes_read(struct bytes *bytes, int fd)
{
    char data[WIRE_PIECE_BYTES];
    ssize_t count = read(fd, data, sizeof data);

    if (count > 0)
        bytes_add(bytes, data, (size_t)count);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

bool bytes_write(struct bytes *bytes, int fd)
{
    ssize_t count = bytes_count(bytes) ? write(fd, bytes->at + bytes->start, bytes_count(bytes)) : 0;

    bytes->start += count > 0 ? (size_t)count : 0;
    return count >= 0 || errno == EAGAIN || errno == EINTR;
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->at);
    *bytes = (struct bytes){0};
}

static void put_piece(struct bytes *out, enum wire_kind kind, const char *data, size_t bytes)
{
    char *to = make_room(out, 2 * bytes + 3);

    *to++ = MARK;
    *to++ = (char)kind;
    for (size_t i = 0; i < bytes; i++) {
        bool special = !data[i] || data[i] == '\n' || data[i] == '\r' || data[i] == MARK || data[i] == ESCAPE;
        if (special)
            *to++ = ESCAPE;
        *to++ = (char)(special ? data[i] ^ ESCAPED_BIT : data[i]);
    }
    *to++ = '\n';
    out->end = (size_t)(to - out->at);
}

void wire_put(struct bytes *out, enum wire_kind kind, const void *data, size_t bytes)
{
    size_t done = 0;

    do {
        put_piece(out, kind, (const char *)data + done, MIN(bytes - done, WIRE_PIECE_BYTES));
        done += WIRE_PIECE_BYTES;
    } while (done < bytes);
}

void wire_put_text(struct bytes *out, enum wire_kind kind, const char *text)
{
    put_piece(out, kind, text, strnlen(text, WIRE_PIECE_BYTES));
}

void wire_put_fields(struct bytes *out, enum wire_kind kind, int64_t first, int64_t second, const char *text)
{
    char *fields = alloc_printf("%" PRId64 " %" PRId64 " %s", first, second, text);

    wire_put_text(out, kind, fields);
    free(fields);
}

const char *wire_fields(const struct wire_message *message, int64_t *first, int64_t *second)
{
    int64_t *const numbers[] = {first, second};
    char *at = message->data;

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const char *start = at;
        *numbers[i] = strtoll(start, &at, 10);
        if (at == start || *at++ != ' ')
            return NULL;
    }
    return at;
}

bool wire_take(struct bytes *in, struct wire_message *message)
{
    size_t length;
    char *line = bytes_line(in, LONGEST_LINE, &length);

    if (!line)
        return false;
    /* What a login script prints need not end its line. */
    char *mark = memrchr(line, MARK, length), *end = line + length;
    *message = (struct wire_message){WIRE_NOISE, line, length};
    if (!mark || end - mark < 2)
        return true;
    char *to = mark + 2;
    *message = (struct wire_message){.kind = (enum wire_kind)(unsigned char)mark[1], .data = to};
    for (const char *from = to; from < end; from++)
        *to++ = (char)(*from == ESCAPE && from + 1 < end ? *++from ^ ESCAPED_BIT : *from);
    *to = '\0';
    message->bytes = (size_t)(to - message->data);
    return true;
}
