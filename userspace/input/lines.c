#include "input/lines.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "base/alloc.h"

/* Small, because a job has a file for each rank and all are read side by side. */
#define BUFFER_BYTES 16384

struct lines {
    gzFile file;
    const char *damage;
    bool ended, after_cr, skipping;
    size_t begin, end;
    struct line line;
    char buffer[BUFFER_BYTES + 1];
};

struct lines *lines_open(const char *path)
{
    gzFile file = gzopen(path, "rbe");

    if (!file)
        return NULL;
    struct lines *lines = alloc_zeroed(1, sizeof *lines);
    lines->file = file;
    return lines;
}

void lines_close(struct lines *lines)
{
    if (lines)
        gzclose(lines->file);
    free(lines);
}

const char *lines_damage(const struct lines *lines)
{
    return lines->damage;
}

static void refill(struct lines *lines)
{
    lines->end -= lines->begin;
    memmove(lines->buffer, lines->buffer + lines->begin, lines->end);
    lines->begin = 0;
    int got = gzread(lines->file, lines->buffer + lines->end, (unsigned)(BUFFER_BYTES - lines->end));
    if (got > 0) {
        lines->end += (size_t)got;
        return;
    }
    int code;
    gzerror(lines->file, &code);
    lines->ended = true;
    if (code != Z_OK)
        lines->damage = code == Z_ERRNO ? strerror(errno) : "its compressed data is cut or damaged";
}

/* The length of the separator at text: a blank, a quote, a byte order mark or a no-break space. */
static size_t separator_at(const char *text)
{
    unsigned char first = (unsigned char)*text;

    if (first <= ' ' || first == '"')
        return 1;
    if (first < 0xc2)
        return 0;
    return !strncmp(text, "\xef\xbb\xbf", 3) ? 3 : !strncmp(text, "\xc2\xa0", 2) ? 2 : 0;
}

/* Returns whether the last field reaches the end. */
static bool split(struct line *line, char *at, const char *end)
{
    bool inside = false;

    line->count = 0;
    while (at < end) {
        size_t length = separator_at(at);
        if (length)
            *at = 0;
        else if (!inside && line->count < LINE_MAX_FIELDS)
            line->fields[line->count++] = at;
        inside = !length;
        at += length ? length : 1;
    }
    return inside;
}

const struct line *lines_next(struct lines *lines)
{
    for (;;) {
        char *start = lines->buffer + lines->begin, *limit = lines->buffer + lines->end;
        char *end = memchr(start, '\n', (size_t)(limit - start));
        char *cr = memchr(start, '\r', (size_t)((end ? end : limit) - start));

        end = cr ? cr : end;
        if (!end && !lines->ended && limit - start < BUFFER_BYTES) {
            refill(lines);
            continue;
        }
        if (start == limit)
            return NULL;
        /* The rest of a line that is too long for any row is left out. */
        bool skip = lines->skipping || (lines->after_cr && end == start && !cr);
        lines->skipping = !end;
        lines->after_cr = cr != NULL;
        lines->begin = end ? (size_t)(end + 1 - lines->buffer) : lines->end;
        if (skip)
            continue;
        lines->line.number++;
        *(end ? end : limit) = 0;
        lines->line.cut = split(&lines->line, start, end ? end : limit) && !end;
        if (lines->line.count)
            return &lines->line;
    }
}

int line_find(const struct line *line, const char *name)
{
    for (size_t i = 0; i < line->count; i++)
        if (!strcasecmp(line->fields[i], name))
            return (int)i;
    return -1;
}

size_t line_find_all(const struct line *line, const char *const *names, size_t count, int *columns,
                     const char **missing)
{
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        columns[i] = line_find(line, names[i]);
        if (columns[i] < 0)
            *missing = names[i];
        found += columns[i] >= 0;
    }
    return found;
}

bool line_integer(const char *field, int64_t least, int64_t most, int64_t *value)
{
    const char *digits = field + (*field == '-' || *field == '+'), *at = digits;
    int64_t number = 0;

    for (; *at >= '0' && *at <= '9' && at - digits < 18; at++)
        number = number * 10 + (*at - '0');
    *value = *field == '-' ? -number : number;
    return at > digits && !*at && *value >= least && *value <= most;
}

bool line_billionths(const char *field, int64_t *value)
{
    const int64_t billion = 1000000000, most = 4 * billion;
    const char *digits = field + (*field == '-' || *field == '+'), *at = digits;
    int64_t whole = 0, part = 0;

    for (; *at >= '0' && *at <= '9' && whole < most; at++)
        whole = whole * 10 + (*at - '0');
    /* A program that called setlocale made the original print decimal commas. */
    if ((*at == '.' || *at == ',') && at[1]) {
        at++;
        for (int64_t unit = billion / 10; *at >= '0' && *at <= '9'; at++, unit /= 10)
            part += unit * (*at - '0');
    }
    if (at == digits || whole >= most)
        return false;
    if (*at == 'e' || *at == 'E') {
        char *end;
        double number = strtod(field, &end);
        if (*end || !(number > -(double)most && number < (double)most))
            return false;
        *value = (int64_t)(number * 1e9 + (number < 0 ? -0.5 : 0.5));
        return true;
    }
    *value = (whole * billion + part) * (*field == '-' ? -1 : 1);
    return !*at;
}
