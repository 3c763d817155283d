/* A file that a user asked for. It appears whole or not at all, so a failure leaves an older one as it was.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct result_file {
    FILE *stream;
    const char *path;
    char *temporary; /* NULL when stream is the destination itself: standard output, a pipe, a link */
};

/* "-" is standard output. Both functions print their errors. */
bool result_file_open(struct result_file *file, const char *path);
/* Without keep, or after a failed write, it drops the file and returns false. */
bool result_file_close(struct result_file *file, bool keep);
