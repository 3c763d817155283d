#include "flight/window.h"

#include "base/clock.h"
#include "event/request_key.h"
#include "store/event_codec.h"

/* Events expire by blocks, so a block spans little time. */
#define BLOCK_NS (250 * NS_PER_MS)

/* Events as a recording encodes them, which takes a twentieth of their size. */
struct block {
    struct block *next;
    struct bytes body;
    int64_t end_ns;
};

struct forgotten {
    bool any;
    int64_t begin_ns, end_ns;
};

struct window {
    struct job *job;
    struct sink *next;
    size_t bytes, max_bytes;
    struct block *first, *last;
    struct event_encoder encoder;
    int64_t begin_ns, end_ns; /* of the encoder's events */
    int64_t overflow_ns;
    VEC(struct forgotten) forgotten; /* by rank, since it last passed something on */
    /* Non-blocking calls from before the window, whose requests are still open. A stall may be about these.
     */
    struct map open_calls;
    uint64_t passed_rows;
};

struct window *window_new(struct job *job, struct sink *next, size_t max_bytes)
{
    struct window *window = alloc_zeroed(1, sizeof *window);

    *window = (struct window){.job = job, .next = next, .max_bytes = max_bytes, .overflow_ns = INT64_MIN};
    return window;
}

static int64_t end_of(const struct mpitrace_event *event)
{
    if (event->kind == MPITRACE_DONE)
        return event->done_ns;
    return event->exit_ns > event->enter_ns ? event->exit_ns : event->enter_ns;
}

static bool is_row(const struct mpitrace_event *event)
{
    return event->kind == MPITRACE_CALL && event->id != MPITRACE_NO_ID;
}

static void add_count(struct window *window, int32_t number, enum job_count count, uint64_t amount)
{
    struct job_rank *rank = job_rank(window->job, number);

    rank->counts[count] += amount;
    job_touch(window->job, &rank->revision);
}

static void pass(struct window *window, const struct mpitrace_event *event)
{
    window->passed_rows += is_row(event);
    window->next->event(window->next, event);
}

static void forget(struct window *window, const struct mpitrace_event *event)
{
    uint64_t key = event_request_key(event);

    if (event->kind == MPITRACE_DONE) {
        void *call = map_get_pointer(&window->open_calls, key);
        if (!call) { /* its call was passed on, and must get its end */
            pass(window, event);
            return;
        }
        free(call);
        map_remove(&window->open_calls, key);
        add_count(window, event->rank, COUNT_UNKEPT, event->id != MPITRACE_NO_ID);
    } else if (event->kind == MPITRACE_CALL && event->flags & MPITRACE_PENDING) {
        free(map_get_pointer(&window->open_calls, key));
        map_put_pointer(&window->open_calls, key, alloc_copy(event, sizeof *event));
    } else if (is_row(event)) {
        add_count(window, event->rank, COUNT_UNKEPT, 1);
    }
    if (event->kind != MPITRACE_CALL && event->kind != MPITRACE_GAP)
        return;
    while (window->forgotten.count <= (size_t)event->rank)
        (void)VEC_PUSH(window->forgotten);
    struct forgotten *period = &window->forgotten.at[event->rank];
    if (!period->any)
        *period = (struct forgotten){true, event->enter_ns, event->exit_ns};
    if (event->kind == MPITRACE_GAP && event->enter_ns < period->begin_ns)
        period->begin_ns = event->enter_ns;
    period->end_ns = event->exit_ns > period->end_ns ? event->exit_ns : period->end_ns;
}

static void seal(struct window *window)
{
    struct event_encoder *encoder = &window->encoder;

    if (!encoder->event_count)
        return;
    struct block *block = alloc_zeroed(1, sizeof *block);
    event_encoder_take_body(encoder, &block->body);
    event_encoder_reset(encoder);
    block->end_ns = window->end_ns;
    *(window->first ? &window->last->next : &window->first) = block;
    window->last = block;
    window->bytes += sizeof *block + block->body.capacity;
}

/* Gives take those of the block's events that ended before since_ns, or else those that did not. */
static void replay(struct window *window, const struct block *block, int64_t since_ns, bool before,
                   void (*take)(struct window *window, const struct mpitrace_event *event))
{
    struct event_decoder decoder = {0};
    struct mpitrace_event event;

    event_decoder_start(&decoder, &block->body);
    while (event_decoder_next(&decoder, &event))
        if ((end_of(&event) < since_ns) == before)
            take(window, &event);
    event_decoder_free(&decoder);
}

static void free_first(struct window *window)
{
    struct block *block = window->first;

    window->first = block->next;
    window->bytes -= sizeof *block + block->body.capacity;
    VEC_FREE(block->body);
    free(block);
}

static void forget_first(struct window *window)
{
    replay(window, window->first, INT64_MAX, true, forget);
    free_first(window);
}

void window_add(struct window *window, const struct mpitrace_event *event)
{
    int64_t end_ns = end_of(event);

    if (event->rank < 0)
        return;
    if (!window->encoder.event_count)
        window->begin_ns = window->end_ns = end_ns;
    window->end_ns = end_ns > window->end_ns ? end_ns : window->end_ns;
    if (!event_encoder_add(&window->encoder, event) && window->end_ns - window->begin_ns < BLOCK_NS)
        return;
    seal(window);
    while (window->first && window->bytes > window->max_bytes) {
        window->overflow_ns = window->first->end_ns;
        forget_first(window);
    }
}

void window_expire(struct window *window, int64_t since_ns)
{
    while (window->first && window->first->end_ns < since_ns)
        forget_first(window);
}

static int by_end(const void *a, const void *b)
{
    const struct mpitrace_event *x = a, *y = b;

    return x->exit_ns != y->exit_ns ? (x->exit_ns > y->exit_ns) - (x->exit_ns < y->exit_ns)
                                    : (x->part > y->part) - (x->part < y->part);
}

static void drop_open_calls(struct window *window)
{
    MAP_EACH (slot, &window->open_calls)
        free((void *)(uintptr_t)slot->value);
    map_free(&window->open_calls);
}

static void pass_open_calls(struct window *window)
{
    VEC(struct mpitrace_event) calls = {0};

    MAP_EACH (slot, &window->open_calls)
        *VEC_PUSH(calls) = *(struct mpitrace_event *)(uintptr_t)slot->value;
    drop_open_calls(window);
    if (calls.count)
        qsort(calls.at, calls.count, sizeof *calls.at, by_end);
    VEC_EACH (call, calls)
        pass(window, call);
    VEC_FREE(calls);
}

static void pass_gaps(struct window *window)
{
    for (int32_t rank = 0; (size_t)rank < window->forgotten.count; rank++) {
        const struct forgotten *period = &window->forgotten.at[rank];
        if (!period->any)
            continue;
        pass(window, &(struct mpitrace_event){.kind = MPITRACE_GAP,
                                              .name = MPITRACE_GAP_PAUSED,
                                              .rank = rank,
                                              .id = MPITRACE_NO_ID,
                                              .enter_ns = period->begin_ns,
                                              .exit_ns = period->end_ns});
        add_count(window, rank, COUNT_PAUSED_NS, (uint64_t)(period->end_ns - period->begin_ns));
    }
    window->forgotten.count = 0;
}

uint64_t window_write(struct window *window, int64_t since_ns)
{
    window->passed_rows = 0;
    seal(window);
    for (const struct block *block = window->first; block; block = block->next)
        replay(window, block, since_ns, true, forget);
    pass_open_calls(window);
    pass_gaps(window);
    for (; window->first; free_first(window))
        replay(window, window->first, since_ns, false, pass);
    return window->passed_rows;
}

int64_t window_overflow_ns(const struct window *window, int64_t since_ns)
{
    return window->overflow_ns > since_ns ? window->overflow_ns : since_ns;
}

void window_free(struct window *window)
{
    while (window->first)
        free_first(window);
    drop_open_calls(window);
    event_encoder_free(&window->encoder);
    VEC_FREE(window->forgotten);
    free(window);
}
