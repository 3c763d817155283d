/*
 * A call that was entered under a return probe hides its caller from the stack until it returns, even after
 * the tracer has gone. The kernel still knows the caller.
 */
#pragma once

#include "stuck/glimpse.h"

/* As glimpse_take, with the callers put back in the copies of the stacks. That takes Linux 6.1. */
void callers_glimpse(struct glimpse *const *glimpses, size_t count, int64_t timeout_ns);
