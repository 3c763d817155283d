/* Keeps a job's files from filling their file system, which by default is the memory that MPI itself needs.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/output.h"

/* The logs stop first: the recording is a twentieth of their size, and can give them again. */
enum space_use {
    SPACE_LOGS,
    SPACE_RECORDING,
    SPACE_USES
};

/* Set the limits and zero the rest. 0 is no limit, and the default floor. */
struct space {
    int64_t max_bytes, min_free_bytes;
    const char *folder; /* for messages */
    bool closing;       /* what finishes a recording passes any limit of ours */

    int64_t written, unchecked;
    int64_t free_bytes, checked_ns;
    bool stopped[SPACE_USES], told[SPACE_USES];
};

/* Owns fd. space must outlive it. */
struct output *space_output(struct space *space, enum space_use use, int fd);
/* For a file that is written last, when others may have filled the disk: takes its room now. Owns fd. */
struct output *space_reserved_output(int fd, int64_t bytes);
/* Whether so many more bytes on the file system of fd leave the floor free. */
bool space_allows(int fd, int64_t min_free_bytes, int64_t bytes);
