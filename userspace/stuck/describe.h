/* Tells what a thread's call waits for, from its arguments and the library's requests. For helpers only. */
#pragma once

#include "stuck/call.h"
#include "stuck/requests.h"

struct description {
    struct requests requests;
    enum family family;
    uint64_t null_request;
    VEC(struct wait_message) claims; /* blocking calls, each of which has a pending request of its own */
};

void describe_begin(struct description *description, const struct space *space, struct wait_rank *rank,
                    bool one_host);
void describe_call(struct description *description, const struct stack *stack, const struct call *call,
                   struct wait_thread *thread);
/* Turns peers and roots into world ranks. */
void describe_end(struct description *description, int32_t world_size);
