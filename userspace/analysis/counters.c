#include "analysis/counters.h"

/* A rate is taken over a power of ten of nanoseconds that gives at most this many steps. */
#define MOST_RATE_STEPS 2000
#define LEAST_RATE_STEP_NS 10000

struct rank_counters {
    int64_t step;  /* the period that bytes belongs to */
    double bytes;  /* 0: none is open */
    int64_t open;  /* requests */
    int64_t shown; /* the last value of open that was emitted */
    int64_t heap;
};

struct counters {
    const struct filter *filter;
    void (*emit)(void *context, const struct counter_value *value);
    void *context;
    int64_t step_ns;
    VEC(struct counter_value) before; /* the last value of each counter up to the window's start */
    struct map places;                /* rank << 32 | counter -> its place in before, from 1 */
    size_t rank_count;
    struct rank_counters ranks[];
};

static int64_t rate_step(const struct job *job, const struct filter *filter)
{
    int64_t longest = 0, step = LEAST_RATE_STEP_NS;

    for (size_t rank = 0; rank < job->ranks.count; rank++) {
        int64_t length = filter_clip(filter, job->ranks.at[rank].begin_ns, job->ranks.at[rank].end_ns);
        longest = length > longest ? length : longest;
    }
    if (!longest)
        return 10000000; /* the ranks are still running */
    while (longest / step > MOST_RATE_STEPS)
        step *= 10;
    return step;
}

struct counters *counters_new(const struct job *job, const struct filter *filter,
                              void (*emit)(void *context, const struct counter_value *value), void *context)
{
    struct counters *self = alloc_zeroed(1, sizeof *self + job->ranks.count * sizeof *self->ranks);

    *self = (struct counters){filter, emit, context, rate_step(job, filter), .rank_count = job->ranks.count};
    return self;
}

static void put(struct counters *self, struct counter_value value)
{
    if (self->filter->by_time && value.time_ns <= self->filter->begin_ns) {
        uint64_t key = (uint64_t)value.rank << 32 | value.counter;
        if (!map_get(&self->places, key)) {
            (void)VEC_PUSH(self->before);
            map_put(&self->places, key, self->before.count);
        }
        value.time_ns = self->filter->begin_ns;
        self->before.at[map_get(&self->places, key) - 1] = value;
    } else if (filter_overlaps(self->filter, value.time_ns, value.time_ns)) {
        self->emit(self->context, &value);
    }
}

static void close_step(struct counters *self, int32_t rank, bool idle_follows)
{
    struct rank_counters *own = &self->ranks[rank];
    int64_t begin = own->step * self->step_ns;
    double rate = own->bytes * 1e9 / (double)self->step_ns;

    if (own->bytes == 0)
        return;
    put(self,
        (struct counter_value){rank, COUNTER_SENT_RATE, 0, begin, rate < 9e18 ? (int64_t)rate : INT64_MAX});
    if (idle_follows)
        put(self, (struct counter_value){rank, COUNTER_SENT_RATE, 0, begin + self->step_ns, 0});
    own->bytes = 0;
}

static void count_call(struct counters *self, const struct mpitrace_event *event)
{
    struct rank_counters *own = &self->ranks[event->rank];

    if (event->send.bytes > 0 && (event->role == MPITRACE_SEND || event->role == MPITRACE_COLLECTIVE)) {
        if (own->bytes == 0 || event->exit_ns >= (own->step + 1) * self->step_ns) {
            int64_t step = event->exit_ns / self->step_ns;
            close_step(self, event->rank, step > own->step + 1);
            own->step = step;
        }
        own->bytes += (double)event->send.bytes;
    }
    own->open += !!(event->flags & MPITRACE_PENDING);
    /* The ends of requests come just before the call that ended them, so that call gives one value. */
    if (own->open != own->shown)
        put(self, (struct counter_value){event->rank, COUNTER_OPEN_REQUESTS, 0, event->exit_ns, own->open});
    own->shown = own->open;
}

void counters_event(struct counters *self, const struct mpitrace_event *event)
{
    if ((size_t)event->rank >= self->rank_count || !filter_has_rank(self->filter, event->rank))
        return;
    struct rank_counters *own = &self->ranks[event->rank];
    struct counter_value value = {event->rank, COUNTER_LIVE_HEAP, event->stack, event->enter_ns,
                                  event->value};

    switch (event->kind) {
    case MPITRACE_CALL:
        count_call(self, event);
        break;
    case MPITRACE_DONE:
        own->open -= own->open > 0;
        break;
    case MPITRACE_ALLOC:
    case MPITRACE_FREE:
        own->heap = (int64_t)(event->kind == MPITRACE_ALLOC ? (uint64_t)own->heap + (uint64_t)event->value
                                                            : (uint64_t)own->heap - (uint64_t)event->value);
        value.value = own->heap;
        put(self, value);
        break;
    case MPITRACE_COUNTER:
        value.counter = COUNTER_RECORDED + event->name;
        put(self, value);
        break;
    default:
        break;
    }
}

void counters_finish(struct counters *self)
{
    for (size_t rank = 0; rank < self->rank_count; rank++)
        close_step(self, (int32_t)rank, true);
    VEC_EACH (value, self->before)
        self->emit(self->context, value);
    free(self->before.at);
    map_free(&self->places);
    free(self);
}

const char *counter_name(const struct job *job, uint32_t counter)
{
    static const char *const derived[] = {"sent bytes/s", "open requests", "live heap bytes"};

    if (counter < COUNTER_RECORDED)
        return derived[counter];
    return job->names.at[counter - COUNTER_RECORDED].text ?: "counter";
}

bool counter_is_bytes(const struct job *job, uint32_t counter)
{
    const char *name = counter_name(job, counter);

    return strstr(name, "bytes") || strstr(name, "memory");
}
