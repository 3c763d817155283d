#include "top/gather.h"

#include <string.h>

#include "base/clock.h"
#include "base/escape.h"
#include "mpi/functions.h"

enum counter {
    COUNTER_CALLS,
    COUNTER_TIME,
    COUNTER_SENT,
    COUNTER_RECEIVED,
    COUNTER_MESSAGES,
    COUNTER_PAIR_BYTES,
    COUNTER_UNSEEN,
    COUNTER_PRESENT,
    COUNTER_HEARD,
};

struct amounts {
    int64_t calls, time_ns, sent, received;
};

struct gathering {
    const struct gatherer *gatherer;
    struct map after;
    double seconds;
    uint64_t job_id;
    struct amounts functions[FN_LIMIT]; /* FN_NONE stands for the polls that found nothing */
};

/* What a rank did in the interval, and the oldest of the calls that it is in. */
struct rank_view {
    struct gathering *gathering;
    struct amounts amounts;
    bool known; /* a rank that is new has no starting values */
    bool ever_called;
    struct mpitrace_event call;
    int32_t peer;
    int64_t age_ns;
    VEC(uint16_t) open; /* functions */
    VEC(int64_t) ages;
};

static uint64_t key_of(const struct gathering *gathering, enum counter counter, uint64_t which)
{
    return map_mix(map_mix(gathering->job_id, counter), which);
}

/*
 * How much a counter has grown since the last frame. None may fall: totals and open calls are not read at one
 * instant, so a call that ends in between is in neither, and would count in full in the next frame.
 */
static int64_t growth(struct gathering *gathering, enum counter counter, uint64_t which, uint64_t value)
{
    uint64_t key = key_of(gathering, counter, which);
    uint64_t before = map_get(&gathering->gatherer->before, key);

    value = value > before ? value : before;
    if (value)
        map_put(&gathering->after, key, value);
    return (int64_t)(value - before);
}

static bool was_present(const struct gathering *gathering, int32_t rank)
{
    return map_get(&gathering->gatherer->before, key_of(gathering, COUNTER_PRESENT, (uint64_t)rank));
}

static json_t *text_json(const char *text)
{
    char escaped[512];

    return text ? json_string(escape_terminal(text, escaped, sizeof escaped)) : json_null();
}

static int32_t peer_of(const struct mpitrace_event *row)
{
    enum function_class class = function_get(row->operation)->class;

    if (row->role == MPITRACE_SEND)
        return row->gdst;
    return row->role == MPITRACE_RECV || class == CLASS_PROBE ? row->gsrc : -1;
}

static void note_call(void *context, const struct tracee_call *call)
{
    struct rank_view *view = context;

    if (!call->row_count)
        return;
    int64_t age_ns =
        call->rows->exit_ns > call->rows->enter_ns ? call->rows->exit_ns - call->rows->enter_ns : 0;
    /* Which total a poll will go to is not known yet. */
    if (!(function_get(call->rows->function)->flags & FN_POLL)) {
        *VEC_PUSH(view->open) = call->rows->function;
        *VEC_PUSH(view->ages) = age_ns;
    }
    view->ever_called = true;
    if (view->call.function && age_ns <= view->age_ns)
        return;
    view->call = call->rows[0];
    view->age_ns = age_ns;
    /* Of MPI_Sendrecv's two peers, the source is the one that it usually waits for. */
    view->peer = peer_of(&call->rows[call->row_count - 1]);
    for (size_t i = 0; i < call->awaited_count; i++)
        view->peer = !call->unknown_count && (!i || view->peer == peer_of(&call->awaited[i]))
                         ? peer_of(&call->awaited[i])
                         : -1;
}

static void add(struct amounts *sum, struct amounts part)
{
    sum->calls += part.calls;
    sum->time_ns += part.time_ns;
    sum->sent += part.sent;
    sum->received += part.received;
}

/* A call that has not returned has spent time too, which its total will include later. */
static void add_function(struct rank_view *view, int32_t rank, const struct job_total *total)
{
    struct gathering *gathering = view->gathering;
    uint64_t which = (uint64_t)rank * FN_LIMIT + total->function, time_ns = total->time_ns;

    for (size_t i = 0; total->function && i < view->open.count; i++) {
        if (view->open.at[i] == total->function) {
            time_ns += (uint64_t)view->ages.at[i];
            view->open.at[i] = FN_NONE;
        }
    }
    struct amounts grown = {growth(gathering, COUNTER_CALLS, which, total->calls),
                            growth(gathering, COUNTER_TIME, which, time_ns),
                            growth(gathering, COUNTER_SENT, which, total->sent_bytes),
                            growth(gathering, COUNTER_RECEIVED, which, total->received_bytes)};
    view->ever_called |= total->calls > 0;
    if (!view->known)
        return;
    add(&view->amounts, grown);
    add(&gathering->functions[total->function % FN_LIMIT], grown);
}

static json_t *rate_json(const struct gathering *gathering, bool known, int64_t amount)
{
    return known && gathering->seconds > 0 ? json_real((double)amount / gathering->seconds) : json_null();
}

static json_t *rank_json(const struct rank_view *view, struct tracee *tracee)
{
    struct gathering *gathering = view->gathering;
    const struct job_rank *record = job_rank(tracee->job, tracee->rank);
    const struct amounts *amounts = &view->amounts;
    uint64_t rank = (uint64_t)tracee->rank;
    /* Until a rank is heard, it may be in a call from before the probes. */
    bool known = view->known, heard = view->ever_called || !record->late;
    bool first_heard = growth(gathering, COUNTER_HEARD, rank, heard);
    bool timed = known && gathering->seconds > 0 && heard && !(tracee->job->flags & JOB_ENTRY_ONLY);
    bool partial = growth(gathering, COUNTER_UNSEEN, rank,
                          record->counts[COUNT_MUTED_NS] + record->counts[COUNT_PAUSED_NS]) > 0;
    double percent = timed ? 100 * (double)amounts->time_ns / NS_PER_S / gathering->seconds : 0;

    return json_pack("{si si so so sb so so so so so so so}", "rank", tracee->rank, "pid",
                     tracee->process.pid, "host", text_json(job_host_of(tracee->job, tracee->rank)),
                     "mpi_percent", timed ? json_real(percent < 100 ? percent : 100) : json_null(), "partial",
                     timed && (partial || first_heard), "calls_per_s",
                     rate_json(gathering, known, amounts->calls), "bytes_per_s",
                     rate_json(gathering, known, amounts->sent + amounts->received), "sent_per_s",
                     rate_json(gathering, known, amounts->sent), "received_per_s",
                     rate_json(gathering, known, amounts->received), "call",
                     text_json(view->call.function ? function_get(view->call.function)->name : NULL), "peer",
                     view->peer >= 0 ? json_integer(view->peer) : json_null(), "age_s",
                     view->call.function ? json_real((double)view->age_ns / NS_PER_S) : json_null());
}

static void add_ranks(struct gathering *gathering, json_t *list, const struct job *job,
                      struct tracee *const *tracees, size_t count)
{
    struct rank_view *views = alloc_zeroed(count, sizeof *views);
    struct map by_rank = {0};

    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->job != job)
            continue;
        views[i] = (struct rank_view){.gathering = gathering, .peer = -1};
        views[i].known = !growth(gathering, COUNTER_PRESENT, (uint64_t)tracees[i]->rank, 1);
        tracee_each_call(tracees[i], note_call, &views[i]);
        const uint64_t *counts = job_rank(tracees[i]->job, tracees[i]->rank)->counts;
        add_function(
            &views[i], tracees[i]->rank,
            &(struct job_total){.calls = counts[COUNT_FAILED_POLLS], .time_ns = counts[COUNT_POLL_NS]});
        map_put_pointer(&by_rank, (uint64_t)tracees[i]->rank, &views[i]);
    }
    VEC_EACH (total, job->totals) {
        struct rank_view *view = map_get_pointer(&by_rank, (uint64_t)total->rank);
        if (view && total->function)
            add_function(view, total->rank, total);
    }
    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->job != job)
            continue;
        VEC_EACH (function, views[i].open)
            if (*function)
                add_function(&views[i], tracees[i]->rank, &(struct job_total){.function = *function});
        json_array_append_new(list, rank_json(&views[i], tracees[i]));
        VEC_FREE(views[i].open);
        VEC_FREE(views[i].ages);
    }
    map_free(&by_rank);
    free(views);
}

static void add_job(struct gathering *gathering, json_t *frame, const struct job *job,
                    struct tracee *const *tracees, size_t count)
{
    json_t *key = text_json(job->key), *json = top_frame_job(frame, json_string_value(key));

    json_decref(key);
    gathering->job_id = (uintptr_t)job;
    for (const char *at = job->key; at && *at; at++)
        gathering->job_id = map_mix(gathering->job_id, (unsigned char)*at);
    memset(gathering->functions, 0, sizeof gathering->functions);
    json_object_set_new(json, "name", text_json(job->name));
    json_object_set_new(json, "library", text_json(job->library));
    json_object_set_new(json, "world_size", json_integer(job->world_size));
    add_ranks(gathering, json_object_get(json, "ranks"), job, tracees, count);
    for (unsigned id = 0; id < FN_LIMIT; id++) {
        const struct amounts *sum = &gathering->functions[id];
        if (sum->calls || sum->time_ns)
            json_array_append_new(json_object_get(json, "functions"),
                                  json_pack("{ss so so sf}", "name",
                                            id ? function_get(id)->name : "(failed polls)", "calls_per_s",
                                            rate_json(gathering, true, sum->calls), "bytes_per_s",
                                            rate_json(gathering, true, sum->sent + sum->received), "time_s",
                                            (double)sum->time_ns / NS_PER_S));
    }
    VEC_EACH (pair, job->pairs) {
        uint64_t which = ((uint64_t)pair->src * JOB_MAX_RANKS + (uint64_t)pair->dst) * 2 + pair->at_sender;
        int64_t messages = growth(gathering, COUNTER_MESSAGES, which, pair->count);
        int64_t bytes = growth(gathering, COUNTER_PAIR_BYTES, which, pair->bytes);
        bool sender_traced = (size_t)pair->src < job->ranks.count && job->ranks.at[pair->src].traced;
        if (messages > 0 && was_present(gathering, pair->at_sender ? pair->src : pair->dst) &&
            (pair->at_sender || !sender_traced))
            json_array_append_new(json_object_get(json, "pairs"),
                                  json_pack("{si si so so sb}", "src", pair->src, "dst", pair->dst,
                                            "messages_per_s", rate_json(gathering, true, messages),
                                            "bytes_per_s", rate_json(gathering, true, bytes), "at_sender",
                                            pair->at_sender));
    }
}

json_t *gather_frame(struct gatherer *gatherer, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    struct gathering gathering = {
        .gatherer = gatherer,
        .seconds = gatherer->last_ns ? (double)(now_ns - gatherer->last_ns) / NS_PER_S : 0};
    json_t *frame = top_frame_new(gathering.seconds);
    struct map done = {0};

    for (size_t i = 0; i < count; i++) {
        if (!map_get(&done, (uintptr_t)tracees[i]->job))
            add_job(&gathering, frame, tracees[i]->job, tracees, count);
        map_put(&done, (uintptr_t)tracees[i]->job, 1);
    }
    map_free(&done);
    map_free(&gatherer->before);
    gatherer->before = gathering.after;
    gatherer->last_ns = now_ns;
    if (gathering.seconds > 0)
        return frame;
    json_decref(frame);
    return NULL;
}

void gather_free(struct gatherer *gatherer)
{
    map_free(&gatherer->before);
}
