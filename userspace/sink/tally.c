/*
 * Which side counts a message depends on which ranks were traced, and that is known only at the end. So a
 * receive is gathered too, until its sender is known to be traced. A root's share of a collective is gathered
 * once, and spread over the members last.
 */
#include "sink/tally.h"

#include "mpi/functions.h"

enum side {
    SENT,
    RECEIVED,
    BCAST_ROOT,
    BCAST_MEMBER,
    REDUCE_ROOT,
};

struct flow {
    enum side side;
    uint32_t comm;
    uint32_t follower; /* the flow that came next last time */
    struct job_pair pair;
};

struct tally {
    const struct job *job;
    VEC(struct flow) flows;
    struct map index;
    size_t last; /* the flow of the latest message */
};

struct tally *tally_new(const struct job *job)
{
    struct tally *tally = alloc_zeroed(1, sizeof *tally);

    tally->job = job;
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    VEC_FREE(tally->flows);
    map_free(&tally->index);
    free(tally);
}

#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

static inline void add_pair(struct job_pair *sum, const struct job_pair *more)
{
    sum->first_ns = sum->count ? LEAST(sum->first_ns, more->first_ns) : more->first_ns;
    sum->last_ns = sum->count ? MOST(sum->last_ns, more->last_ns) : more->last_ns;
    sum->min_bytes = sum->count ? LEAST(sum->min_bytes, more->min_bytes) : more->min_bytes;
    sum->max_bytes = MOST(sum->max_bytes, more->max_bytes);
    sum->count += more->count;
    sum->bytes += more->bytes;
    if (!more->timed)
        return;
    sum->min_gbps = sum->timed ? LEAST(sum->min_gbps, more->min_gbps) : more->min_gbps;
    sum->max_gbps = MOST(sum->max_gbps, more->max_gbps);
    sum->sum_gbps += more->sum_gbps;
    sum->timed += more->timed;
}

static uint64_t pair_key(int32_t src, int32_t dst)
{
    return (uint64_t)src << 32 | (uint32_t)dst;
}

static bool is_traced(const struct job *job, int32_t rank)
{
    return (size_t)rank < job->ranks.count && job->ranks.at[rank].traced;
}

/* Programs repeat themselves, and with many ranks each look into the index misses the cache. */
static struct flow *flow_of(struct tally *tally, enum side side, uint32_t comm, int32_t src, int32_t dst)
{
    struct flow *flow = tally->flows.count ? &tally->flows.at[tally->flows.at[tally->last].follower] : NULL;

    if (!flow || flow->pair.src != src || flow->pair.dst != dst || flow->side != side || flow->comm != comm) {
        uint64_t key = map_mix(pair_key(src, dst), (uint64_t)comm << 8 | side);
        uint64_t found = map_get(&tally->index, key);
        if (!found) {
            *VEC_PUSH(tally->flows) = (struct flow){side, comm, 0, {.src = src, .dst = dst}};
            map_put(&tally->index, key, found = tally->flows.count);
        }
        tally->flows.at[tally->last].follower = (uint32_t)(found - 1);
        flow = &tally->flows.at[found - 1];
    }
    tally->last = (size_t)(flow - tally->flows.at);
    __builtin_prefetch(&tally->flows.at[flow->follower]);
    return flow;
}

static void count_message(struct tally *tally, const struct mpitrace_event *event, enum side side,
                          int32_t src, int32_t dst)
{
    bool outward = side == SENT || side == BCAST_ROOT;
    bool unended = event->flags & (MPITRACE_UNSEEN | MPITRACE_IN_PROGRESS);

    /* A receive that was never seen to end is no sign that anything was sent. */
    if (src < 0 || dst < 0 || (unended && !outward))
        return;
    struct flow *flow = flow_of(tally, side, side == SENT || side == RECEIVED ? 0 : event->comm, src, dst);
    int64_t length = outward ? event->send.bytes : event->recv.bytes;
    uint64_t bytes = length > 0 ? (uint64_t)length : 0;
    int64_t end_ns = event->kind == MPITRACE_DONE && !unended ? event->done_ns : event->exit_ns;
    double gbps = tally_gbps(bytes, end_ns - event->enter_ns);
    struct job_pair one = {.first_ns = event->enter_ns,
                           .last_ns = end_ns,
                           .count = 1,
                           .bytes = bytes,
                           .min_bytes = length < 0 ? UINT64_MAX : bytes,
                           .max_bytes = bytes,
                           .timed = length >= 0 && !unended &&
                                    !(event->flags & (MPITRACE_UNTIMED | MPITRACE_BOUNDED)),
                           .min_gbps = gbps,
                           .max_gbps = gbps,
                           .sum_gbps = gbps};
    add_pair(&flow->pair, &one);
}

void tally_event(struct tally *tally, const struct mpitrace_event *event)
{
    if ((event->kind != MPITRACE_CALL && event->kind != MPITRACE_DONE) || event->role == MPITRACE_PLAIN ||
        event->flags & (MPITRACE_PENDING | MPITRACE_FAILED | MPITRACE_CANCELLED) ||
        function_get(event->function)->flags & FN_PERSISTENT)
        return;
    enum function_class class = function_get(event->operation ? event->operation : event->function)->class;
    int32_t me = event->rank, root = class == CLASS_BCAST ? event->gsrc : event->gdst;
    bool is_root = event->flags & MPITRACE_ROOT || root == me;

    if (event->role == MPITRACE_RECV && is_traced(tally->job, event->gsrc))
        return;
    if (event->role == MPITRACE_SEND)
        count_message(tally, event, SENT, me, event->gdst);
    else if (event->role == MPITRACE_RECV)
        count_message(tally, event, RECEIVED, event->gsrc, me);
    else if (class == CLASS_BCAST)
        count_message(tally, event, is_root ? BCAST_ROOT : BCAST_MEMBER, is_root ? me : root, me);
    else if (class == CLASS_REDUCE)
        count_message(tally, event, is_root ? REDUCE_ROOT : SENT, me, is_root ? me : root);
}

/* The rows of the summary while they are put together. */
struct sums {
    const struct job *job;
    VEC(struct job_pair) pairs;
    struct map index;
    struct map
        broadcast; /* the pairs that a root has counted: alone, and mixed with the communicator's key */
};

static void add_sum(struct sums *sums, int32_t src, int32_t dst, const struct job_pair *more)
{
    uint64_t found = map_get(&sums->index, pair_key(src, dst));

    if (!found) {
        *VEC_PUSH(sums->pairs) =
            (struct job_pair){.src = src, .dst = dst, .at_sender = is_traced(sums->job, src)};
        map_put(&sums->index, pair_key(src, dst), found = sums->pairs.count);
    }
    add_pair(&sums->pairs.at[found - 1], more);
}

static const struct job_comm *comm_of(const struct job *job, const struct flow *flow)
{
    return &job->comms.at[flow->comm < job->comms.count ? flow->comm : 0];
}

static void spread(struct sums *sums, const struct flow *flow)
{
    const struct job_comm *comm = comm_of(sums->job, flow);
    int32_t root = flow->pair.src, begin = 0, end = comm->members ? comm->size : 0;

    /* On an inter-communicator the root deals with the other group. */
    if (comm->first_size > 0 && comm->first_size < end) {
        int32_t at = 0;
        while (at < end && comm->members[at] != root)
            at++;
        begin = at < comm->first_size ? comm->first_size : 0;
        end = at < comm->first_size ? end : at < end ? comm->first_size : 0;
    }
    for (int32_t i = begin; i < end; i++) {
        int32_t member = comm->members[i];
        if (member < 0 || member == root)
            continue;
        if (flow->side == BCAST_ROOT) {
            add_sum(sums, root, member, &flow->pair);
            map_put(&sums->broadcast, pair_key(root, member), 1);
            map_put(&sums->broadcast, map_mix(pair_key(root, member), comm->key), 1);
        } else if (!is_traced(sums->job, member)) {
            add_sum(sums, member, root, &flow->pair);
        }
    }
}

/* A traced root cannot count for members that it does not know, as in text logs. */
static bool root_has_counted(const struct sums *sums, const struct flow *flow)
{
    uint64_t pair = pair_key(flow->pair.src, flow->pair.dst), key = comm_of(sums->job, flow)->key;

    return map_get(&sums->broadcast, key ? map_mix(pair, key) : pair) ||
           map_get(&sums->broadcast, map_mix(pair, 0));
}

static int by_ranks(const void *a, const void *b)
{
    const struct job_pair *x = a, *y = b;
    uint64_t left = pair_key(x->src, x->dst), right = pair_key(y->src, y->dst);

    return (left > right) - (left < right);
}

struct job_pair *tally_pairs(const struct tally *tally, size_t *count)
{
    struct sums sums = {.job = tally->job};

    VEC_EACH (flow, tally->flows)
        if (flow->side == BCAST_ROOT || flow->side == REDUCE_ROOT)
            spread(&sums, flow);
    VEC_EACH (flow, tally->flows)
        if (flow->side == SENT || (flow->side == RECEIVED && !is_traced(sums.job, flow->pair.src)) ||
            (flow->side == BCAST_MEMBER && !root_has_counted(&sums, flow)))
            add_sum(&sums, flow->pair.src, flow->pair.dst, &flow->pair);
    VEC_EACH (pair, tally->job->pairs)
        if (pair->count && (pair->at_sender || !is_traced(sums.job, pair->src)))
            add_sum(&sums, pair->src, pair->dst, pair);
    VEC_EACH (pair, sums.pairs)
        pair->min_bytes = LEAST(pair->min_bytes, pair->max_bytes); /* if no size was known */
    if (sums.pairs.count)
        qsort(sums.pairs.at, sums.pairs.count, sizeof *sums.pairs.at, by_ranks);
    map_free(&sums.index);
    map_free(&sums.broadcast);
    *count = sums.pairs.count;
    return sums.pairs.at;
}
