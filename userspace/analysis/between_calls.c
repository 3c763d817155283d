#include "analysis/between_calls.h"

#include "analysis/counters.h"
#include "analysis/hot_paths.h"
#include "analysis/tables.h"

/* One thread's iterations of one function. */
struct frame_run {
    uint64_t count;
    int64_t last_ns;
};

struct between_calls {
    struct results *results;
    struct counters *counters;
    VEC(struct thread_result) threads;
    VEC(uint64_t) samples; /* by stack */
    VEC(struct frame_run) runs;
    struct map zone_places, frame_places, run_places, lock_places, alloc_places, mark_places;
};

static void add_counter(void *context, const struct counter_value *value)
{
    struct counter_result *entry = TABLE_AT(((struct results *)context)->counters, value->counter);

    if (!entry->count || value->value > entry->max) {
        entry->max = value->value;
        entry->max_rank = value->rank;
    }
    entry->min = entry->count++ ? MIN(entry->min, value->value) : value->value;
    entry->counter = value->counter;
}

struct between_calls *between_calls_new(struct results *results)
{
    struct between_calls *between = alloc_zeroed(1, sizeof *between);

    between->results = results;
    between->counters = counters_new(results->job, results->filter, add_counter, results);
    return between;
}

/* Returns whether it is the longest so far. */
static bool add_span(struct span_result *span, uint32_t key, struct moment period, bool timed)
{
    int64_t ns = MAX(moment_length(period), 0);

    span->key = key;
    span->count++;
    if (!timed)
        return false;
    bool first = !span->timed++, longest = first || ns > moment_length(span->longest);
    span->time_ns += ns;
    span->min_ns = first ? ns : MIN(span->min_ns, ns);
    span->longest = longest ? period : span->longest;
    return longest;
}

/* An iteration lasts until the next one begins, so the last has no time. */
static void add_frame(struct between_calls *between, const struct mpitrace_event *event)
{
    uint64_t key = map_mix(table_key((uint32_t)event->rank, event->thread), event->name);
    struct frame_run *run = TABLE_ENTRY(between->runs, between->run_places, key);
    struct span_result *span = TABLE_ENTRY(between->results->frames, between->frame_places, event->name);

    if (add_span(span, event->name, (struct moment){event->rank, run->last_ns, event->enter_ns}, run->count))
        span->longest_index = run->count - 1;
    *run = (struct frame_run){run->count + 1, event->enter_ns};
}

static void add_alloc(struct between_calls *between, const struct mpitrace_event *event)
{
    struct alloc_result *entry = TABLE_ENTRY(between->results->allocs, between->alloc_places, event->stack);
    int64_t bytes = MAX(event->value, 0);

    entry->stack = event->stack;
    if (event->kind == MPITRACE_FREE) {
        entry->live_bytes = MAX(entry->live_bytes - bytes, 0);
        return;
    }
    entry->count++;
    entry->bytes += (uint64_t)bytes;
    entry->live_bytes += bytes;
    entry->peak_bytes = MAX(entry->peak_bytes, entry->live_bytes);
}

static void add_mark(struct between_calls *between, const struct mpitrace_event *event)
{
    struct mark_result *mark =
        TABLE_ENTRY(between->results->marks, between->mark_places, (uint64_t)event->value);

    if (!mark->count++)
        *mark = (struct mark_result){event->value, 1, event->enter_ns, event->enter_ns};
    mark->first_ns = MIN(mark->first_ns, event->enter_ns);
    mark->last_ns = MAX(mark->last_ns, event->enter_ns);
}

static void add_call(struct between_calls *between, const struct mpitrace_event *event)
{
    enum function_class class = function_table[event->function].class;

    if (event->part || class == CLASS_INIT || class == CLASS_FINALIZE)
        return;
    struct thread_result *thread = TABLE_AT(between->threads, event->thread);
    thread->calls++;
    thread->mpi_ns += filter_clip(between->results->filter, event->enter_ns, event->exit_ns);
}

void between_calls_event(struct between_calls *between, const struct mpitrace_event *event, bool shown)
{
    struct results *results = between->results;
    struct moment period = {event->rank, event->enter_ns, event->exit_ns};

    counters_event(between->counters, event);
    if (!shown)
        return;
    if (event->kind > MPITRACE_GAP && event->kind != MPITRACE_COUNTER)
        TABLE_AT(between->threads, event->thread)->thread = event->thread;
    switch (event->kind) {
    case MPITRACE_CALL:
        add_call(between, event);
        if (event->function == FN_Pcontrol)
            add_mark(between, event);
        break;
    case MPITRACE_SAMPLE:
        ++*TABLE_AT(between->samples, event->stack);
        TABLE_AT(between->threads, event->thread)->samples++;
        break;
    case MPITRACE_ZONE:
        add_span(TABLE_ENTRY(results->zones, between->zone_places, event->name), event->name, period,
                 !(event->flags & MPITRACE_UNTIMED));
        break;
    case MPITRACE_FRAME:
        add_frame(between, event);
        break;
    case MPITRACE_LOCK:
        add_span(TABLE_ENTRY(results->locks, between->lock_places, event->stack), event->stack, period, true);
        break;
    case MPITRACE_ALLOC:
    case MPITRACE_FREE:
        add_alloc(between, event);
        break;
    default:
        break;
    }
}

LARGEST_FIRST(span_order, struct span_result, time_ns, key)
LARGEST_FIRST(alloc_order, struct alloc_result, bytes, stack)
LARGEST_FIRST(mark_order, struct mark_result, count, level)

static void list_counters(struct between_calls *between)
{
    struct results *results = between->results;
    size_t kept = 0;

    counters_finish(between->counters);
    VEC_EACH (entry, results->counters)
        if (entry->count)
            results->counters.at[kept++] = *entry;
    results->counters.count = kept;
}

static int key_order(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void list_threads(struct between_calls *between)
{
    VEC(uint64_t) keys = {0}; /* rank and thread */

    for (uint32_t i = 1; i < between->threads.count; i++)
        if (between->threads.at[i].calls || between->threads.at[i].thread)
            *VEC_PUSH(keys) = table_key((uint32_t)between->results->job->threads.at[i].rank, i);
    TABLE_SORT(keys, key_order);
    for (size_t i = 0; i < keys.count; i++) {
        uint64_t rank = keys.at[i] >> 32;
        struct thread_result *thread = &between->threads.at[(uint32_t)keys.at[i]];
        thread->thread = (uint32_t)keys.at[i];
        if ((i && keys.at[i - 1] >> 32 == rank) || (i + 1 < keys.count && keys.at[i + 1] >> 32 == rank))
            *VEC_PUSH(between->results->threads) = *thread;
    }
    VEC_FREE(keys);
    VEC_FREE(between->threads);
}

void between_calls_finish(struct between_calls *between)
{
    struct results *results = between->results;
    struct map *maps[] = {&between->zone_places, &between->frame_places, &between->run_places,
                          &between->lock_places, &between->alloc_places, &between->mark_places};

    hot_paths_make(results, between->samples.at, between->samples.count);
    TABLE_SORT(results->zones, span_order);
    TABLE_SORT(results->frames, span_order);
    TABLE_SORT(results->locks, span_order);
    TABLE_SORT(results->allocs, alloc_order);
    list_counters(between);
    list_threads(between);
    TABLE_SORT(results->marks, mark_order);
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    free(between->samples.at);
    free(between->runs.at);
    free(between);
}
