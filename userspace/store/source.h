/* The bytes of a recording, and the search for good chunks among them. */
#pragma once

#include <sys/types.h>

#include "store/chunk.h"

/* A file is opened anew for each look, so that thousands of sources need no descriptors. */
struct source {
    char *path; /* absolute; NULL for a pipe, whose bytes are in memory */
    struct bytes piped;
    int fd;
    uint64_t size; /* at the last source_begin */
};

/* Errors are negative errno values. A pipe is read to its end; -EFBIG if that is past the limit. */
int source_open(struct source *source, const char *path, size_t pipe_limit);
void source_close(struct source *source);

/* Reads go between these two. */
int source_begin(struct source *source);
void source_end(struct source *source);

/* Replaces the contents of out with count bytes. False if there are fewer. */
bool source_read(struct source *source, uint64_t offset, size_t count, struct bytes *out);
/* Finds the first chunk at or after *offset whose checksums hold, and moves *offset to its start. */
bool source_find_chunk(struct source *source, uint64_t *offset, struct chunk_header *header,
                       struct bytes *packed);
