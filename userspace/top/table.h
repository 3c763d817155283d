/* Lays a frame out as lines of text, for the screen and for a pipe alike. */
#pragma once

#include "base/alloc.h"
#include "top/frame.h"

enum line_style {
    LINE_PLAIN,
    LINE_TITLE,
    LINE_HEADING,
};

struct top_line {
    enum line_style style;
    char *text; /* safe for a terminal */
};

struct top_table {
    VEC(struct top_line) lines;
};

/* busiest: how many functions and pairs to show of each job. */
void top_table_fill(struct top_table *table, json_t *frame, size_t busiest);
void top_table_free(struct top_table *table);
