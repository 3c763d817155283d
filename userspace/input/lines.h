/* Text files as people keep them: gzipped or not, with any line ends, a byte order mark, or uneven blanks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LINE_MAX_FIELDS 40

struct line {
    uint64_t number; /* from 1 */
    bool cut;        /* the file ends in it, with nothing after its last field */
    size_t count;
    char *fields[LINE_MAX_FIELDS];
};

struct lines;

/* NULL with errno set on failure. */
struct lines *lines_open(const char *path);
void lines_close(struct lines *lines);
/* The next line that has a field, valid until the next call; NULL at the end. */
const struct line *lines_next(struct lines *lines);
/* Why the file ended early, or NULL. */
const char *lines_damage(const struct lines *lines);

/* The field that holds name, in any letter case, or -1. */
int line_find(const struct line *line, const char *name);
/* Finds each name in a header. Returns how many it found; *missing is then one that it did not. */
size_t line_find_all(const struct line *line, const char *const *names, size_t count, int *columns,
                     const char **missing);
bool line_integer(const char *field, int64_t least, int64_t most, int64_t *value);
/* A decimal number times 10^9, exactly: a double could not hold a Unix time in nanoseconds. */
bool line_billionths(const char *field, int64_t *value);
