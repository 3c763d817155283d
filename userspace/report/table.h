/* Text for a terminal: aligned tables and wrapped sentences. Users' text is escaped on the way. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"

struct table {
    const char *title;
    size_t columns, most_rows;
    unsigned left; /* a bit for each column that is aligned left */
    size_t left_out;
    VEC(char *) cells;
};

/* headers is like "Rank|<Host|Time", where < aligns left. most_rows 0 means all. */
struct table table_new(const char *title, const char *headers, size_t most_rows);
/* Whether there is room for another row. If not, the row is counted as left out. */
bool table_room(struct table *table);
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_text(struct table *table, const char *text);
void table_time(struct table *table, double ns);
void table_bytes(struct table *table, double bytes);
void table_count(struct table *table, uint64_t count);
void table_share(struct table *table, double part, double whole);
/* "-": unknown, or not applicable. A column of nothing else is not printed. */
void table_none(struct table *table);
/* Prints it unless it has no row, and frees it. */
void table_print(struct table *table, FILE *out);

/* Later lines are indented as far as the prefix reaches. */
void paragraph_print(FILE *out, const char *prefix, const char *text);
