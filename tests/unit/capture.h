/* An output and a sink that keep what they get in memory, and files that vanish. */
#pragma once

#include "base/output.h"
#include "event/sink.h"
#include "store/bytes.h"

/* bytes always has a NUL after it. Closing does not free it. */
struct captured_output {
    struct output output;
    struct bytes bytes;
    int refusal; /* what each write gives, unless 0 */
    bool closed;
};

struct captured_events {
    struct sink sink;
    VEC(struct mpitrace_event) events;
};

struct output *capture_output(struct captured_output *capture);
struct sink *capture_events(struct captured_events *capture);

/* A file that is gone once fd is closed. */
struct scratch_file {
    int fd;
    char path[32];
};

struct scratch_file scratch_file_of(const void *data, size_t bytes);
