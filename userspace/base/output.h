/* Where a sink's bytes go. Sinks open no files: whoever makes the output decides on rights and limits. */
#pragma once

#include <stddef.h>

struct output {
    /* Writes all of data or none of it, and returns 0 or a negative errno. */
    int (*write)(struct output *output, const void *data, size_t bytes);
    /* Frees the output. */
    int (*close)(struct output *output);
};

/* Owns fd. A write that fails part-way is cut off again, if fd is a regular file. */
struct output *output_to_fd(int fd);
