#include "tests/unit/play.h"

void play_begin(struct play *play, int ranks)
{
    static const int32_t members[PLAY_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};

    *play = (struct play){.job = job_new()};
    play->job->world_size = ranks;
    play->job->flags = JOB_COMPLETE;
    play->world = play_comm(play, 1, ranks, ranks, members);
    for (int rank = 0; rank < ranks; rank++) {
        uint32_t host = job_intern_host(play->job, "node");
        *job_rank(play->job, rank) = (struct job_rank){.traced = true, .host = host, .begin_ns = -MS};
        play_call(play, rank, FN_Init, -MS, 0);
    }
}

void play_free(struct play *play)
{
    results_free(play->results);
    job_free(play->job);
    rank_set_free(&play->filter.ranks);
    for (int rank = 0; rank < PLAY_RANKS; rank++)
        VEC_FREE(play->events[rank]);
    VEC_FREE(play->messages);
    VEC_FREE(play->waits);
}

uint32_t play_comm(struct play *play, uint64_t key, int size, int first_size, const int32_t *members)
{
    return job_intern_comm(play->job, &(struct job_comm){0, key, NULL, size, first_size, (int32_t *)members});
}

uint32_t play_site(struct play *play, int line)
{
    uint32_t index = job_intern_site(play->job, job_intern_module(play->job, "/app", NULL), (uint64_t)line);
    struct job_site *site = &play->job->sites.at[index];

    if (!site->line) {
        site->symbol = alloc_string("f");
        site->file = alloc_string("/src/play.c");
        site->line = line;
    }
    return index;
}

struct mpitrace_event *play_event(struct play *play, int rank, enum mpitrace_kind kind, int64_t enter,
                                  int64_t exit)
{
    struct mpitrace_event *event = VEC_PUSH(play->events[rank]);

    *event = (struct mpitrace_event){.kind = kind, .rank = rank, .enter_ns = enter, .exit_ns = exit};
    event->id = event->done_id = MPITRACE_NO_ID;
    event->tag = event->src = event->dst = event->gsrc = event->gdst = -1;
    return event;
}

struct mpitrace_event *play_call(struct play *play, int rank, uint16_t function, int64_t enter, int64_t exit)
{
    struct mpitrace_event *event = play_event(play, rank, MPITRACE_CALL, enter, exit);

    event->function = event->operation = function;
    if (!(function_get(function)->flags & FN_QUIET))
        event->id = play->next_id[rank]++;
    return event;
}

struct mpitrace_event *play_op(struct play *play, int rank, uint16_t function, int peer, int tag,
                               int64_t enter, int64_t exit)
{
    struct mpitrace_event *event = play_call(play, rank, function, enter, exit);
    enum function_class class = function_get(function)->class;
    const struct mpitrace_amount eight = {1, 8, 8};

    event->comm = play->world;
    event->handle = 0x44000000;
    event->tag = tag;
    event->flags = function_takes(function_get(function), 'q') ? MPITRACE_PENDING : 0;
    if (class == CLASS_SEND || class == CLASS_RECV || class == CLASS_PROBE) {
        event->role = class == CLASS_SEND   ? MPITRACE_SEND
                      : class == CLASS_RECV ? MPITRACE_RECV
                                            : MPITRACE_PLAIN;
        event->src = event->gsrc = class == CLASS_SEND ? rank : peer;
        event->dst = event->gdst = class == CLASS_SEND ? peer : rank;
        if (class != CLASS_PROBE)
            *(class == CLASS_SEND ? &event->send : &event->recv) = eight;
        return event;
    }
    event->role = MPITRACE_COLLECTIVE;
    event->flags |= peer == rank ? MPITRACE_ROOT : 0;
    event->src = event->gsrc = class == CLASS_BCAST ? peer : -1;
    event->dst = event->gdst = class == CLASS_REDUCE ? peer : -1;
    if (class != CLASS_BARRIER && (peer < 0 || (peer == rank) == (class == CLASS_BCAST)))
        event->send = eight;
    if (class != CLASS_BARRIER && (peer < 0 || !event->send.bytes))
        event->recv = eight;
    return event;
}

struct mpitrace_event *play_done(struct play *play, struct mpitrace_event request, int64_t ns)
{
    request.kind = MPITRACE_DONE;
    request.flags &= ~(uint32_t)MPITRACE_PENDING;
    request.done_ns = ns;
    request.done_id = play->next_id[request.rank];
    struct mpitrace_event *event = VEC_PUSH(play->events[request.rank]);
    *event = request;
    return event;
}

void play_finalize(struct play *play, int64_t ns)
{
    for (size_t rank = 0; rank < play->job->ranks.count; rank++) {
        play_call(play, (int)rank, FN_Finalize, ns, ns + MS);
        play->job->ranks.at[rank].end = RANK_FINALIZED;
        play->job->ranks.at[rank].end_ns = ns + MS;
    }
}

void play_to(struct play *play, unsigned seed, size_t batch,
             void (*take)(void *context, const struct mpitrace_event *event), void *context)
{
    size_t next[PLAY_RANKS] = {0}, left = 0;

    for (int rank = 0; rank < PLAY_RANKS; rank++)
        left += play->events[rank].count;
    while (left) {
        int rank = rand_r(&seed) % PLAY_RANKS;
        for (size_t count = 1 + (size_t)rand_r(&seed) % batch; count && next[rank] < play->events[rank].count;
             count--, left--)
            take(context, &play->events[rank].at[next[rank]++]);
    }
}

static void keep_message(void *play, const struct message *message)
{
    *VEC_PUSH(((struct play *)play)->messages) = *message;
}

static void keep_wait(void *play, const struct wait *wait)
{
    *VEC_PUSH(((struct play *)play)->waits) = *wait;
}

static void analyze(void *analysis, const struct mpitrace_event *event)
{
    analysis_event(analysis, event);
}

const struct results *play_analyze(struct play *play, unsigned seed, size_t batch)
{
    play->options.message = keep_message;
    play->options.wait = keep_wait;
    play->options.context = play;
    play->messages.count = play->waits.count = 0;
    results_free(play->results);

    struct analysis *analysis = analysis_new(play->job, &play->filter, &play->options);
    play_to(play, seed, batch, analyze, analysis);
    return play->results = analysis_finish(analysis);
}

int64_t play_caused(const struct play *play, int rank)
{
    VEC_EACH (culprit, play->results->culprits)
        if (culprit->rank == rank)
            return culprit->caused_ns;
    return 0;
}
