/* What the symbolizer and its helper say to each other. */
#pragma once

#include <stdint.h>

#include "symbols/symbolizer.h"

#define SYMBOLS_TASK "symbols"
#define SYMBOLS_MAX_MODULES 65536
#define SYMBOLS_MAX_BATCH 1024
#define SYMBOLS_MAX_TEXT 1023 /* longer symbols and paths are cut */
#define SYMBOLS_MAX_REPLY (SYMBOLS_MAX_BATCH * (2 * SYMBOLS_MAX_TEXT + 64))

enum symbols_kind {
    SYMBOLS_OPEN, /* followed by the path, and comes with the file. No reply. */
    /* Followed by offsets. The reply is texts that each end in NUL: the build id, then four for each offset:
       symbol, offset in the symbol, file, line. */
    SYMBOLS_NAMES,
    SYMBOLS_RULE, /* followed by an offset. The reply is a struct symbols_rule, or empty. */
};

struct symbols_request {
    uint16_t kind;
    uint16_t depth; /* enum module_depth */
    uint32_t module;
};

struct symbols_rule {
    int32_t from_rbp, offset, rbp_offset;
};

/* The helper's main function. */
int symbols_serve(void);
/* Names the sites from a SYMBOLS_NAMES reply. False, with nothing changed, if it is malformed. */
bool symbols_take_names(struct job *job, uint32_t module, const uint32_t *sites, size_t count,
                        const char *reply, size_t bytes);
