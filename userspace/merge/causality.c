/*
 * The clocks are what is unknown, so messages are paired by counting alone: the n-th receive of a channel
 * ends after its n-th send began. Counting works from the job's start until a rank first misses something,
 * and back from MPI_Finalize to its last miss. Where neither does, the rhythm of the latest whole stretch
 * tells where to count from. The first pass counts, and the second fills arrays of known
 * size.
 */
#include "merge/causality.h"

#include "merge/rhythm.h"
#include "mpi/functions.h"

/* About 1 GB together. Past the first, channels are left out; past the second, all are thinned out. */
#define MAX_CHANNELS (4 << 20)
#define MAX_MOMENTS (32 << 20)

struct rank_state {
    uint32_t misses; /* how often something of the rank went unseen so far */
    uint64_t next_id;
};

/* One rank's end of a channel. */
struct end {
    int32_t rank;
    uint32_t misses;            /* the rank's, at the latest event */
    uint32_t count, head, tail; /* all events, those before its first miss, and those after its last */
};

/* The messages of one sender, receiver, communicator and tag. */
struct channel {
    struct end ends[2];
    uint32_t head, tail; /* how many can be paired from the start, and from the end */
    uint32_t seen[2];    /* in the second pass */
    uint32_t first_moment;
    bool by_rhythm; /* its moments are the tails of both ends, not yet paired */
};

/* The barriers of one communicator, on the rank that stands for its clock. Each is paired with the first. */
struct meeting {
    struct end end;
    uint32_t hub;
    VEC(int64_t) times; /* entry and exit of each */
};

struct causality {
    const struct job *job;
    const uint32_t *clock_of_rank;
    bool filling;
    struct rank_state *ranks;
    VEC(struct channel) channels;
    VEC(struct meeting) meetings;
    struct map channel_index, meeting_index, hubs;
    size_t meeting_count;
    uint32_t stride;
    int64_t (*moments)[2];
};

struct causality *causality_new(const struct job *job, const uint32_t *clock_of_rank)
{
    struct causality *causality = alloc_zeroed(1, sizeof *causality);

    causality->job = job;
    causality->clock_of_rank = clock_of_rank;
    causality->ranks = alloc_zeroed(job->ranks.count, sizeof *causality->ranks);
    for (size_t i = 0; i < job->ranks.count; i++)
        causality->ranks[i].misses = job->ranks.at[i].late;
    return causality;
}

void causality_free(struct causality *causality)
{
    VEC_EACH (meeting, causality->meetings)
        VEC_FREE(meeting->times);
    VEC_FREE(causality->meetings);
    VEC_FREE(causality->channels);
    map_free(&causality->channel_index);
    map_free(&causality->meeting_index);
    map_free(&causality->hubs);
    free(causality->moments);
    free(causality->ranks);
    free(causality);
}

static void count_event(const struct causality *causality, struct end *end)
{
    uint32_t misses = causality->ranks[end->rank].misses;

    end->count++;
    end->head += !misses;
    end->tail = end->misses == misses ? end->tail + 1 : 1;
    end->misses = misses;
}

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t whole_tail(const struct causality *causality, const struct end *end)
{
    bool finalized = causality->job->ranks.at[end->rank].end == RANK_FINALIZED;

    return finalized && end->misses == causality->ranks[end->rank].misses ? end->tail : 0;
}

static uint32_t common_tail(const struct causality *causality, const struct end *a, const struct end *b)
{
    return least(least(whole_tail(causality, a), whole_tail(causality, b)),
                 least(a->count, b->count) - least(a->head, b->head));
}

static void take_message(struct causality *causality, const struct mpitrace_event *event, int side,
                         int64_t ns)
{
    const struct job *job = causality->job;
    int32_t peer = side ? event->gsrc : event->gdst;
    int32_t src = side ? peer : event->rank, dst = side ? event->rank : peer;

    if ((size_t)peer >= job->ranks.count || !job->ranks.at[peer].traced ||
        causality->clock_of_rank[src] == causality->clock_of_rank[dst])
        return;
    uint64_t key = map_mix(map_mix((uint64_t)src << 32 | (uint32_t)dst, job->comms.at[event->comm].key),
                           (uint32_t)event->tag);
    uint64_t found = map_get(&causality->channel_index, key);
    if (!found) {
        if (causality->filling || causality->channels.count >= MAX_CHANNELS)
            return;
        *VEC_PUSH(causality->channels) = (struct channel){.ends = {{.rank = src}, {.rank = dst}}};
        map_put(&causality->channel_index, key, found = causality->channels.count);
    }
    struct channel *channel = &causality->channels.at[found - 1];
    if (!causality->filling) {
        count_event(causality, &channel->ends[side]);
        return;
    }
    uint32_t at = channel->seen[side]++, count = channel->ends[side].count;
    if (channel->by_rhythm && at < count && count - at <= channel->ends[side].tail)
        causality->moments[channel->first_moment + channel->ends[side].tail - (count - at)][side] = ns;
    if (at >= count || (at >= channel->head && count - at > channel->tail))
        return;
    if (at >= channel->head)
        at = channel->head + channel->tail - (count - at);
    if (at % causality->stride == 0)
        causality->moments[channel->first_moment + at / causality->stride][side] = ns;
}

/* Nobody leaves these before all have entered. */
static bool is_barrier(const struct mpitrace_event *event, const struct job_comm *comm)
{
    return event->kind == MPITRACE_CALL && comm->key && comm->first_size == comm->size &&
           (event->function == FN_Barrier || (event->function == FN_Allreduce && event->recv.bytes > 0));
}

static void take_barrier(struct causality *causality, const struct mpitrace_event *event, uint64_t comm_key)
{
    uint64_t key = map_mix(comm_key, causality->clock_of_rank[event->rank]);
    uint64_t found = map_get(&causality->meeting_index, key);

    if (!found) {
        if (causality->meetings.count >= MAX_CHANNELS)
            return;
        found = causality->meetings.count + 1;
        map_put(&causality->meeting_index, key, found);
        if (!map_get(&causality->hubs, comm_key))
            map_put(&causality->hubs, comm_key, found);
        *VEC_PUSH(causality->meetings) = (struct meeting){
            .end.rank = event->rank, .hub = (uint32_t)map_get(&causality->hubs, comm_key) - 1};
    }
    struct meeting *meeting = &causality->meetings.at[found - 1];
    if (meeting->end.rank != event->rank)
        return;
    count_event(causality, &meeting->end);
    if (causality->meeting_count++ < MAX_MOMENTS) {
        *VEC_PUSH(meeting->times) = event->enter_ns;
        *VEC_PUSH(meeting->times) = event->exit_ns;
    }
}

static bool shows_a_miss(struct rank_state *rank, const struct mpitrace_event *event)
{
    bool skipped = false;

    if (event->kind == MPITRACE_GAP)
        return mpitrace_hides_calls(event);
    if (event->kind == MPITRACE_CALL && event->id != MPITRACE_NO_ID) {
        skipped = event->id > rank->next_id;
        rank->next_id = event->id + 1;
    }
    return skipped;
}

/* Such a row would be counted at one end only, or has no time to go by. */
static bool is_unpairable(const struct mpitrace_event *event)
{
    uint32_t unended = MPITRACE_UNSEEN | MPITRACE_IN_PROGRESS | MPITRACE_UNTIMED;

    if (event->role == MPITRACE_SEND)
        return event->gdst < 0 || event->tag < 0;
    return event->flags & unended || (event->role == MPITRACE_RECV && (event->gsrc < 0 || event->tag < 0));
}

void causality_event(struct causality *causality, const struct mpitrace_event *event)
{
    struct rank_state *rank = &causality->ranks[event->rank];
    const struct job_comm *comm = &causality->job->comms.at[event->comm];
    bool done = event->kind == MPITRACE_DONE, counting = !causality->filling;

    rank->misses += counting && shows_a_miss(rank, event);
    if (event->kind > MPITRACE_DONE)
        return;
    if (event->flags & MPITRACE_CANCELLED) {
        rank->misses += counting && function_get(event->operation)->class == CLASS_SEND;
        return;
    }
    bool send = event->role == MPITRACE_SEND && !done;
    bool receive = event->role == MPITRACE_RECV && !(event->flags & MPITRACE_PENDING);
    bool barrier = event->role == MPITRACE_COLLECTIVE && is_barrier(event, comm);
    if ((send || receive || barrier) && is_unpairable(event))
        rank->misses += counting;
    else if (barrier && counting)
        take_barrier(causality, event, comm->key);
    else if ((send || receive) &&
             !(causality->job->flags & JOB_FILTERED)) /* filters treat the ends unequally */
        take_message(causality, event, receive,
                     send   ? event->enter_ns
                     : done ? event->done_ns
                            : event->exit_ns);
}

static uint32_t moments_of(const struct causality *causality, const struct channel *channel)
{
    return (uint32_t)(((uint64_t)channel->head + channel->tail + causality->stride - 1) / causality->stride);
}

void causality_end_pass(struct causality *causality)
{
    uint64_t total = 0;

    if (causality->filling)
        return;
    causality->filling = true;
    VEC_EACH (channel, causality->channels) {
        channel->head = least(channel->ends[0].head, channel->ends[1].head);
        channel->tail = common_tail(causality, &channel->ends[0], &channel->ends[1]);
        total += (uint64_t)channel->head + channel->tail;
    }
    causality->stride = (uint32_t)(total / MAX_MOMENTS + 1);
    total = 0;
    VEC_EACH (channel, causality->channels) {
        channel->first_moment = (uint32_t)total;
        total += moments_of(causality, channel);
    }
    VEC_EACH (channel, causality->channels) {
        uint32_t sends = channel->ends[0].tail, receives = channel->ends[1].tail,
                 longer = sends > receives ? sends : receives;
        channel->by_rhythm = !channel->head && !channel->tail && least(sends, receives) >= RHYTHM_MIN_COUNT &&
                             total + longer <= MAX_MOMENTS;
        if (channel->by_rhythm) {
            channel->first_moment = (uint32_t)total;
            total += longer;
        }
    }
    causality->moments = alloc_zeroed(total, sizeof *causality->moments);
}

/* Pairs count barriers of a and b, from these two on. */
static void visit_barriers(const struct causality *causality, const struct meeting *a, size_t at_a,
                           size_t at_b, size_t count, causality_visitor *visit, void *context)
{
    const struct meeting *b = &causality->meetings.at[a->hub];
    uint32_t clock_a = causality->clock_of_rank[a->end.rank], clock_b = causality->clock_of_rank[b->end.rank];

    for (; count && 2 * at_a < a->times.count && 2 * at_b < b->times.count; count--, at_a++, at_b++) {
        visit(context, clock_a, a->times.at[2 * at_a], clock_b, b->times.at[2 * at_b + 1]);
        visit(context, clock_b, b->times.at[2 * at_b], clock_a, a->times.at[2 * at_a + 1]);
    }
}

static struct rhythm exits_of(const struct meeting *meeting)
{
    size_t first = meeting->end.count - meeting->end.tail, kept = meeting->times.count / 2;

    return first < kept ? (struct rhythm){meeting->times.at + 2 * first + 1, kept - first, 2}
                        : (struct rhythm){0};
}

static void visit_meeting(const struct causality *causality, const struct meeting *a,
                          causality_visitor *visit, void *context)
{
    const struct meeting *b = &causality->meetings.at[a->hub];
    size_t head = least(a->end.head, b->end.head), tail = common_tail(causality, &a->end, &b->end);
    ptrdiff_t shift;

    if (a == b)
        return;
    visit_barriers(causality, a, 0, 0, head, visit, context);
    visit_barriers(causality, a, a->end.count - tail, b->end.count - tail, tail, visit, context);
    if (!head && !tail && rhythm_match(exits_of(a), exits_of(b), &shift))
        visit_barriers(causality, a, a->end.count - a->end.tail + (size_t)(shift < 0 ? -shift : 0),
                       b->end.count - b->end.tail + (size_t)(shift > 0 ? shift : 0), SIZE_MAX, visit,
                       context);
}

static void visit_by_rhythm(const struct causality *causality, const struct channel *channel,
                            causality_visitor *visit, void *context)
{
    const int64_t *times = (const int64_t *)(causality->moments + channel->first_moment);
    struct rhythm sends = {times, channel->ends[0].tail, 2}, receives = {times + 1, channel->ends[1].tail, 2};
    ptrdiff_t shift;

    if (!rhythm_match(sends, receives, &shift))
        return;
    for (ptrdiff_t i = shift < 0 ? -shift : 0;
         i < (ptrdiff_t)sends.count && i + shift < (ptrdiff_t)receives.count; i++)
        visit(context, causality->clock_of_rank[channel->ends[0].rank], sends.at[2 * i],
              causality->clock_of_rank[channel->ends[1].rank], receives.at[2 * (i + shift)]);
}

void causality_each(const struct causality *causality, bool guess, causality_visitor *visit, void *context)
{
    VEC_EACH (channel, causality->channels) {
        uint32_t from = causality->clock_of_rank[channel->ends[0].rank],
                 to = causality->clock_of_rank[channel->ends[1].rank];
        /* The passes differ only if a file changed between them. */
        if (channel->seen[0] != channel->ends[0].count || channel->seen[1] != channel->ends[1].count)
            continue;
        if (channel->by_rhythm && guess)
            visit_by_rhythm(causality, channel, visit, context);
        for (uint32_t i = 0; i < moments_of(causality, channel); i++) {
            const int64_t *moment = causality->moments[channel->first_moment + i];
            visit(context, from, moment[0], to, moment[1]);
        }
    }
    VEC_EACH (meeting, causality->meetings)
        visit_meeting(causality, meeting, visit, context);
}
