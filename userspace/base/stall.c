#include "base/stall.h"

#include <stdatomic.h>

#include "base/clock.h"

static atomic_int calls;
static _Atomic int64_t since_ns;
static atomic_bool announced;

void stall_begin(void)
{
    if (!calls)
        since_ns = clock_now_ns();
    calls++;
}

void stall_end(void)
{
    calls--;
}

bool stall_is_long(void)
{
    return announced || (calls && clock_now_ns() - since_ns >= NS_PER_S);
}

void stall_announce(bool stalled)
{
    announced = stalled;
}
