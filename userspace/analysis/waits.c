#include "analysis/waits.h"

#include "analysis/collectives.h"
#include "analysis/critical_path.h"
#include "base/heap.h"

#define SMALL_BYTES 512
#define LEAST_BATCH 1024
#define LEAST_WINDOW (1 << 20)
#define MOST_WINDOW (5 << 19)
#define WINDOW_PER_RANK 1024

struct waits {
    struct lanes lanes;
    struct wait_hooks hooks;
    struct messages *messages;
    struct collectives *collectives;
    struct critical_path *path;
    VEC(struct delay) delays;
    VEC(size_t) free_places;
    struct heap order; /* the delays' places, by when they ended */
    size_t window, until_batch;
    bool has_posted;
    uint64_t revision; /* of the job, when it was last looked at */
};

static void look_at_job(struct waits *waits)
{
    const struct job *job = waits->lanes.job;

    for (size_t rank = 0; rank < job->ranks.count; rank++) {
        struct lane *lane = TABLE_AT(waits->lanes.of, rank);
        if (lane->traced || !job->ranks.at[rank].traced)
            continue;
        lane->traced = true;
        lane->reached_ns = job->ranks.at[rank].begin_ns;
        /* In a growing recording, what was sent to this rank before it appeared has been given up. */
        lane->epoch = job->ranks.at[rank].late || job->flags & JOB_FILTERED || waits->has_posted;
        critical_path_begin(waits->path, (int32_t)rank, lane->reached_ns);
    }
    waits->revision = job->revision;
}

struct waits *waits_new(struct results *results, const struct analysis_options *options,
                        struct wait_hooks hooks)
{
    struct waits *waits = alloc_zeroed(1, sizeof *waits);
    size_t window = MIN(MAX(results->job->ranks.count * WINDOW_PER_RANK, LEAST_WINDOW), MOST_WINDOW);

    waits->lanes =
        (struct lanes){.job = results->job, .filter = results->filter, .counts = &results->matches};
    waits->hooks = hooks;
    waits->messages = messages_new(&waits->lanes, hooks.messages);
    waits->collectives = collectives_new(&waits->lanes);
    waits->path = critical_path_new(results, &waits->lanes, options->path_legs);
    waits->window = options->window_calls ? options->window_calls : window;
    look_at_job(waits);
    return waits;
}

static void add_delay(struct waits *waits, int32_t rank, const struct call *call, enum wait_kind kind,
                      int64_t begin_ns, struct arrival awaited)
{
    int64_t end_ns = MIN(awaited.ns, call->exit_ns);

    if (end_ns <= begin_ns || (int32_t)awaited.rank == rank)
        return;
    if (!waits->free_places.count) {
        *VEC_PUSH(waits->free_places) = waits->delays.count;
        (void)VEC_PUSH(waits->delays);
    }
    size_t place = waits->free_places.at[--waits->free_places.count];
    struct wait wait = {rank, awaited.rank, call->thread, kind, call->function, call->id, begin_ns, end_ns};
    waits->delays.at[place] = (struct delay){wait, call->site, call->comm, awaited, call->need.group};
    heap_push(&waits->order, end_ns, place);
}

static void judge(struct waits *waits, int32_t rank, const struct call *call)
{
    const struct need *need = &call->need;

    if (need->kind)
        add_delay(waits, rank, call, need->kind, call->enter_ns, need->awaited);
    if (need->last.ns > need->awaited.ns)
        add_delay(waits, rank, call, WAIT_NONE, MAX(call->enter_ns, need->awaited.ns), need->last);
    /* Beside a much larger message, or one without its other end, the call's exit says nothing of this one.
     */
    if (call->transfer_ns >= MAX(call->enter_ns, need->awaited.ns) && call->exit_ns > call->transfer_ns &&
        !call->open && call->most_bytes / 2 <= MAX(call->bytes, SMALL_BYTES))
        waits->hooks.transfer(waits->hooks.messages.context, call->sender,
                              (struct moment){rank, call->transfer_ns, call->exit_ns}, call->function,
                              call->bytes);
}

/*
 * Judges the calls that are ready, and those that began before force_ns. A lane's last call may get more
 * parts. Returns the time before which no wait of this lane can end that is not known yet.
 */
static int64_t judge_lane(struct waits *waits, int32_t rank, int64_t force_ns)
{
    struct lane *lane = &waits->lanes.of.at[rank];
    const struct call *call;

    for (; (call = lane->unjudged); lane->unjudged = call->next) {
        if ((call->open || (!call->next && !lane->finished)) && call->enter_ns >= force_ns)
            return call->enter_ns;
        waits->lanes.counts->abandoned += call->open != 0;
        judge(waits, rank, call);
    }
    return lane->finished || !lane->traced ? NEVER : MAX(lane->reached_ns, force_ns);
}

static void pass_on(struct waits *waits, int64_t force_ns)
{
    int64_t horizon_ns = NEVER;

    for (size_t rank = 0; rank < waits->lanes.of.count; rank++) {
        int64_t lane_ns = judge_lane(waits, (int32_t)rank, force_ns);
        horizon_ns = MIN(horizon_ns, lane_ns);
    }
    while (waits->order.items.count && waits->order.items.at[0].key <= horizon_ns) {
        size_t place = heap_pop(&waits->order).value;
        const struct delay *delay = &waits->delays.at[place];
        if (waits->order.items.count)
            __builtin_prefetch(&waits->delays.at[waits->order.items.at[0].value]);
        waits->hooks.delay(waits->hooks.messages.context, delay);
        if (delay->awaited.ns == delay->wait.end_ns)
            critical_path_hand_over(waits->path, delay->wait.peer, delay->wait.rank, delay->wait.end_ns);
        *VEC_PUSH(waits->free_places) = place;
    }
    critical_path_advance(waits->path, horizon_ns);
}

/* The window is full: what is oldest goes without its other ends. */
static void make_room(struct waits *waits)
{
    struct lanes *lanes = &waits->lanes;

    messages_retry(waits->messages, NEVER, true);
    if (lanes->ends.live > waits->window / 2 * 3) {
        messages_flush(waits->messages, false);
        collectives_flush(waits->collectives);
        VEC_EACH (lane, lanes->of)
            lane->epoch++;
    }
    pass_on(waits, LONG_AGO);
    for (int round = 0; round < 8; round++) {
        int64_t oldest_ns = NEVER, newest_ns = LONG_AGO;
        VEC_EACH (lane, lanes->of) {
            oldest_ns = lane->first ? MIN(oldest_ns, lane->first->enter_ns) : oldest_ns;
            newest_ns = lane->first ? MAX(newest_ns, lane->last->exit_ns) : newest_ns;
        }
        if (lanes->held <= waits->window / 2)
            return;
        pass_on(waits, round < 7 ? oldest_ns / 2 + newest_ns / 2 : NEVER);
    }
}

static void run_batch(struct waits *waits)
{
    int64_t reached_ns = NEVER;

    VEC_EACH (lane, waits->lanes.of)
        reached_ns = lane->traced && !lane->finished ? MIN(reached_ns, lane->reached_ns) : reached_ns;
    size_t stalled = messages_retry(waits->messages, reached_ns, false);
    pass_on(waits, LONG_AGO);
    if (waits->lanes.held > waits->window || waits->lanes.ends.live > waits->window / 2 * 3)
        make_room(waits);
    waits->until_batch = MIN(LEAST_BATCH + 4 * waits->lanes.of.count + stalled, waits->window / 8 + 1);
}

static uint64_t pending_key(const struct mpitrace_event *event)
{
    return event->id ^ (uint64_t)event->part << 40;
}

static void take_outcome(struct end *end, const struct mpitrace_event *event, int64_t done_ns)
{
    end->flags = event->flags;
    end->done_ns = done_ns;
    if (end->role != MPITRACE_RECV)
        return;
    end->bytes = event->recv.bytes;
    if (end->wildcard) {
        end->peer = event->gsrc;
        end->tag = event->tag;
    }
}

static void announce_done(struct waits *waits, struct end *end)
{
    if (end->role == MPITRACE_COLLECTIVE)
        collectives_done(waits->collectives, end);
    else
        messages_done(waits->messages, end);
}

/* Its DONE is not coming. */
static void abandon(struct waits *waits, struct lane *lane, struct end *end)
{
    end->flags |= MPITRACE_UNSEEN;
    end->done_ns = lane->reached_ns;
    announce_done(waits, end);
    end_claim(&waits->lanes, end, NULL);
}

static void post(struct waits *waits, struct lane *lane, const struct mpitrace_event *event, uint32_t site,
                 uint8_t role)
{
    struct end *end = pool_take(&waits->lanes.ends, sizeof *end);
    bool pending = event->flags & MPITRACE_PENDING;

    *end = (struct end){
        .enter_ns = event->enter_ns,
        .exit_ns = event->exit_ns,
        .done_ns = pending ? NEVER : event->exit_ns,
        .bytes = role == MPITRACE_SEND ? event->send.bytes : event->recv.bytes,
        .transfer_ns = LONG_AGO,
        .id = event->id,
        .done_id = event->id,
        .rank = event->rank,
        .peer = role == MPITRACE_SEND   ? event->gdst
                : role == MPITRACE_RECV ? event->gsrc
                                        : MAX(event->gsrc, event->gdst),
        .tag = event->tag,
        .thread = event->thread,
        .site = site,
        .part = event->part,
        .comm = event->comm,
        .flags = event->flags,
        .epoch = lane->epoch,
        .order = lane->next_order++,
        .function = event->function,
        .operation = event->operation ? event->operation : event->function,
        .role = role,
        .probe = function_table[event->function].class == CLASS_PROBE,
        .need = {.awaited.ns = LONG_AGO, .last.ns = LONG_AGO},
    };
    waits->has_posted = true;
    end->bytes = end->probe ? MPITRACE_UNKNOWN : end->bytes;
    if (role == MPITRACE_COLLECTIVE)
        collectives_post(waits->collectives, end);
    else
        messages_post(waits->messages, end);
    if (!pending)
        return end_claim(&waits->lanes, end, lane->unjudged ? lane->last : NULL);
    struct end *twin = map_get_pointer(&lane->pending, pending_key(event));
    map_put_pointer(&lane->pending, pending_key(event), end);
    if (twin)
        abandon(waits, lane, twin);
}

static void claim_completed(struct waits *waits, struct lane *lane, struct call *call)
{
    VEC_EACH (end, lane->completed)
        end_claim(&waits->lanes, *end, call && (*end)->done_id == call->id ? call : NULL);
    lane->completed.count = 0;
}

static void add_call(struct waits *waits, struct lane *lane, const struct mpitrace_event *event,
                     uint32_t site, uint32_t comm)
{
    struct call *call = pool_take(&waits->lanes.calls, sizeof *call);
    bool final = function_table[event->function].class == CLASS_FINALIZE;

    *call = (struct call){.enter_ns = event->enter_ns,
                          .exit_ns = final ? event->enter_ns : MAX(event->enter_ns, event->exit_ns),
                          .id = event->id,
                          .site = site,
                          .thread = event->thread,
                          .comm = comm,
                          .function = event->function,
                          .transfer_ns = LONG_AGO,
                          .need = {.awaited.ns = LONG_AGO, .last.ns = LONG_AGO}};
    *(lane->last ? &lane->last->next : &lane->first) = call;
    lane->last = call;
    lane->unjudged = lane->unjudged ? lane->unjudged : call;
    waits->lanes.held++;
    lane->reached_ns = MAX(lane->reached_ns, event->enter_ns);
    lane->finished = final;
    if (event->id != MPITRACE_NO_ID) {
        lane->epoch += event->id > lane->next_id;
        lane->next_id = event->id + 1;
    }
    claim_completed(waits, lane, call);
}

static void on_call(struct waits *waits, struct lane *lane, const struct mpitrace_event *event, uint32_t site,
                    uint32_t comm)
{
    const struct function *function = &function_table[event->function];

    if (function->class == CLASS_INIT) {
        if (!lane->next_order && !lane->last)
            critical_path_begin(waits->path, event->rank, event->exit_ns);
        return;
    }
    if (!event->part) {
        if (!waits->until_batch--)
            run_batch(waits);
        add_call(waits, lane, event, site, comm);
    }
    if (event->role == MPITRACE_SEND || event->role == MPITRACE_RECV) {
        if (!(function->flags & FN_PERSISTENT))
            post(waits, lane, event, site, event->role);
    } else if (function->class == CLASS_PROBE) {
        if (!(function->flags & FN_POLL) && !(event->flags & (MPITRACE_FAILED | MPITRACE_PENDING)))
            post(waits, lane, event, site, MPITRACE_RECV);
    } else if (collectives_take(event)) {
        post(waits, lane, event, site, MPITRACE_COLLECTIVE);
    }
}

static void on_done(struct waits *waits, struct lane *lane, const struct mpitrace_event *event)
{
    struct end *end = map_get_pointer(&lane->pending, pending_key(event));

    if (!end)
        return;
    map_remove(&lane->pending, pending_key(event));
    take_outcome(end, event, MIN(event->done_ns, NEVER / 2));
    end->done_id = event->done_id;
    announce_done(waits, end);
    if (event->done_id == MPITRACE_NO_ID || event->flags & MPITRACE_UNSEEN)
        end_claim(&waits->lanes, end, NULL);
    else
        *VEC_PUSH(lane->completed) = end;
}

void waits_event(struct waits *waits, const struct mpitrace_event *event, uint32_t site, uint32_t comm)
{
    if (waits->revision != waits->lanes.job->revision || (size_t)event->rank >= waits->lanes.of.count)
        look_at_job(waits);
    struct lane *lane = &waits->lanes.of.at[event->rank];

    if (!lane->traced)
        return;
    if (event->kind == MPITRACE_CALL)
        on_call(waits, lane, event, site, comm);
    else if (event->kind == MPITRACE_DONE)
        on_done(waits, lane, event);
    else if (mpitrace_hides_calls(event))
        lane->epoch++;
}

void waits_finish(struct waits *waits)
{
    struct lanes *lanes = &waits->lanes;

    VEC_EACH (lane, lanes->of)
        lane->finished = true;
    VEC_EACH (lane, lanes->of) {
        claim_completed(waits, lane, NULL);
        MAP_EACH (slot, &lane->pending)
            abandon(waits, lane, map_get_pointer(&lane->pending, slot->key));
        map_free(&lane->pending);
        free(lane->completed.at);
    }
    messages_flush(waits->messages, true);
    collectives_flush(waits->collectives);
    pass_on(waits, NEVER);
    critical_path_finish(waits->path);
    messages_free(waits->messages);
    collectives_free(waits->collectives);
    pool_free(&lanes->calls);
    pool_free(&lanes->ends);
    free(lanes->of.at);
    free(waits->delays.at);
    free(waits->free_places.at);
    free(waits->order.items.at);
    free(waits);
}
