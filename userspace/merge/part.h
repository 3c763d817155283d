/* One recording among those that are merged. */
#pragma once

#include "merge/import.h"
#include "store/reader.h"

struct part {
    char *path;
    struct reader *reader;
    struct import import;
    int32_t lowest_rank;
    uint32_t only_host; /* in the joined job; 0 if it has several, as a merged recording has */
    bool complete, has_wall_clock;
    int64_t wall_offset_ns; /* Unix time less the time of its events */
    uint32_t clock;         /* parts from one host share theirs */
};
