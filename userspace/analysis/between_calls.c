#include "analysis/between_calls.h"

#include "analysis/hot_paths.h"
#include "analysis/tables.h"

/* One thread's iterations of one function. */
struct frame_run {
    uint64_t count;
    int64_t last_ns;
};

struct between_calls {
    struct results *results;
    VEC(uint64_t) samples; /* by stack */
    VEC(struct frame_run) runs;
    struct map zone_places, frame_places, run_places, lock_places, alloc_places, counter_places, mark_places;
};

struct between_calls *between_calls_new(struct results *results)
{
    struct between_calls *between = alloc_zeroed(1, sizeof *between);

    between->results = results;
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

static void add_counter(struct between_calls *between, const struct mpitrace_event *event)
{
    struct counter_result *entry =
        TABLE_ENTRY(between->results->counters, between->counter_places, event->name);

    if (!entry->count || event->value > entry->max) {
        entry->max = event->value;
        entry->max_rank = event->rank;
    }
    entry->min = entry->count++ ? MIN(entry->min, event->value) : event->value;
    entry->sum += (double)event->value;
    entry->name = event->name;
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

void between_calls_event(struct between_calls *between, const struct mpitrace_event *event)
{
    struct results *results = between->results;
    struct moment period = {event->rank, event->enter_ns, event->exit_ns};

    switch (event->kind) {
    case MPITRACE_CALL:
        if (event->function == FN_Pcontrol)
            add_mark(between, event);
        break;
    case MPITRACE_SAMPLE:
        ++*TABLE_AT(between->samples, event->stack);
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
    case MPITRACE_COUNTER:
        add_counter(between, event);
        break;
    default:
        break;
    }
}

LARGEST_FIRST(span_order, struct span_result, time_ns, key)
LARGEST_FIRST(alloc_order, struct alloc_result, bytes, stack)
LARGEST_FIRST(counter_order, struct counter_result, count, name)
LARGEST_FIRST(mark_order, struct mark_result, count, level)

void between_calls_finish(struct between_calls *between)
{
    struct results *results = between->results;
    struct map *maps[] = {&between->zone_places, &between->frame_places, &between->run_places,
                          &between->lock_places, &between->alloc_places, &between->counter_places,
                          &between->mark_places};

    hot_paths_make(results, between->samples.at, between->samples.count);
    TABLE_SORT(results->zones, span_order);
    TABLE_SORT(results->frames, span_order);
    TABLE_SORT(results->locks, span_order);
    TABLE_SORT(results->allocs, alloc_order);
    TABLE_SORT(results->counters, counter_order);
    TABLE_SORT(results->marks, mark_order);
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i]);
    free(between->samples.at);
    free(between->runs.at);
    free(between);
}
