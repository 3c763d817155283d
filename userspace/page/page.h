/* One HTML file that holds a job's findings, tables, matrices and timeline, and the code that shows them. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "picture/timeline.h"

/* A page with this many calls still opens in a few seconds. */
#define PAGE_MOST_CALLS 6000000

/* stamp is empty for a file. A served page reloads when the server's differs from it. */
void page_write(FILE *out, const struct timeline *timeline, const char *stamp);

/* Its two parts, which web/trace.js reads: all but the spans, and the spans as a zlib stream. */
json_t *page_meta(const struct timeline *timeline, const char *stamp);
void page_data(FILE *out, const struct timeline *timeline);
