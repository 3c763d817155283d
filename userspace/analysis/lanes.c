#include "analysis/lanes.h"

static void tell(struct call *call, const struct end *end)
{
    const struct need *need = &end->need;
    /* A send that returned before its receive was posted did not wait for it. */
    bool blocked = need->kind != WAIT_LATE_RECEIVER || need->awaited.ns < call->exit_ns;

    if (need->kind && blocked && need->awaited.ns > call->need.awaited.ns) {
        call->need.awaited = need->awaited;
        call->need.group = need->group;
        call->need.kind = need->kind;
    }
    if (need->last.ns > call->need.last.ns)
        call->need.last = need->last;
    bool known = need->kind && end->role != MPITRACE_COLLECTIVE && end->bytes >= 0;
    call->most_bytes = MAX(call->most_bytes, known ? end->bytes : INT64_MAX);
    if (end->transfer_ns > call->transfer_ns) {
        call->transfer_ns = end->transfer_ns;
        call->sender = end->peer;
        call->bytes = end->bytes;
    }
}

static void let_go(struct lanes *lanes, struct end *end)
{
    struct call *call = end->waiter;

    if (call) {
        tell(call, end);
        if (!--call->open && call->dropped)
            pool_give(&lanes->calls, call, sizeof *call);
    }
    pool_give(&lanes->ends, end, sizeof *end);
}

void end_settle(struct lanes *lanes, struct end *end)
{
    end->settled = true;
    if (end->claimed)
        let_go(lanes, end);
}

void end_claim(struct lanes *lanes, struct end *end, struct call *waiter)
{
    end->claimed = true;
    end->waiter = waiter;
    if (waiter)
        waiter->open++;
    if (end->settled)
        let_go(lanes, end);
}

void lane_drop_first(struct lanes *lanes, struct lane *lane)
{
    struct call *call = lane->first;

    lanes->held--;
    lane->first = call->next;
    if (!lane->first)
        lane->last = NULL;
    call->dropped = true;
    if (!call->open)
        pool_give(&lanes->calls, call, sizeof *call);
}
