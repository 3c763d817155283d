#include "picture/timeline_read.h"

#include "analysis/analysis.h"
#include "analysis/counters.h"
#include "analysis/names.h"
#include "picture/matrix.h"
#include "report/report.h"

#define FARTHEST_NS (1LL << 50)
#define REQUEST_ROWS 4
#define ZONE_ROWS 16
/* An overview has about this many bins in all its tracks. */
#define ALL_BINS 1000000
#define LEAST_BINS 256
#define MOST_BINS 32768

struct extent {
    bool seen;
    int64_t begin, end;
};

struct reading {
    struct timeline *timeline;
    const struct job *job;
    const struct filter *filter;
    uint64_t most_calls;
    bool many_events;
    bool full; /* no more spans are kept */
    VEC(struct wait) waits;
    struct extent *extents; /* by rank */
    int32_t function_names[FN_LIMIT];
    struct map symbols; /* site -> text + 1 */
};

int64_t timeline_time(const struct job *job, int64_t ns)
{
    __int128 time = (__int128)ns - job->origin_ns;

    return time < -FARTHEST_NS ? -FARTHEST_NS : time > FARTHEST_NS ? FARTHEST_NS : (int64_t)time;
}

static struct span span_of(const struct reading *self, int64_t begin_ns, int64_t end_ns)
{
    return (struct span){.begin = timeline_time(self->job, begin_ns),
                         .end = timeline_time(self->job, end_ns > begin_ns ? end_ns : begin_ns)};
}

static void extend(struct extent *extent, int64_t begin, int64_t end)
{
    extent->begin = extent->seen && extent->begin < begin ? extent->begin : begin;
    extent->end = extent->seen && extent->end > end ? extent->end : end;
    extent->seen = true;
}

static struct span *last_span(const struct track *track)
{
    return track->spans.count ? &track->spans.at[track->spans.count - 1] : NULL;
}

static void add_to_bins(struct timeline *timeline, struct track *track, size_t layer, struct span span,
                        float weight)
{
    if (!track->bins)
        track->bins = alloc_zeroed(timeline->bins * track_layers(track), sizeof *track->bins);
    struct shares shares = {timeline->begin, timeline->end, timeline->bins, track_layers(track), track->bins};

    if (track->untimed)
        shares_mark(&shares, layer, span.begin, weight);
    shares_add(&shares, layer, span.begin, span.end, weight);
}

/* In an overview, gaps, marks and counter values that lie within one bin become one. */
static bool joins_last(const struct timeline *timeline, struct track *track, struct span span)
{
    struct span *last = last_span(track);

    if (!last || track->type == TRACK_FRAMES || span.begin < last->begin ||
        span.begin - last->end > (timeline->end - timeline->begin) / (int64_t)timeline->bins)
        return false;
    if (track->type == TRACK_GAPS) {
        if (last->shape != span.shape)
            return false;
        last->end = span.end > last->end ? span.end : last->end;
        last->value = (int64_t)((uint64_t)last->value + (uint64_t)span.value);
    } else if (track->type == TRACK_COUNTER) {
        last->value = span.value;
    }
    return true;
}

static void add_span(struct reading *self, struct track *track, struct span span, struct shape shape)
{
    struct timeline *timeline = self->timeline;
    bool fills_time =
        (track->type >= TRACK_ZONES && track->type <= TRACK_SAMPLES) || track->type == TRACK_PATH;

    if (timeline->bins && fills_time) {
        add_to_bins(timeline, track, track->type == TRACK_CALLS ? (size_t)shape.kind : 0, span, 1);
        return;
    }
    if (!timeline->bins)
        self->full |=
            timeline->calls > self->most_calls || timeline->weight / 5 > self->most_calls / 2 + 1000;
    if (self->full)
        return;
    span.shape = timeline_shape(timeline, shape);
    if (timeline->bins && joins_last(timeline, track, span))
        return;
    *VEC_PUSH(track->spans) = span;
    timeline->weight++;
}

static int32_t function_name(struct reading *self, uint16_t function)
{
    if (!self->function_names[function])
        self->function_names[function] = timeline_text(self->timeline, function_get(function)->name);
    return self->function_names[function];
}

static struct shape shape_of_call(struct reading *self, const struct mpitrace_event *event)
{
    struct shape shape =
        SHAPE(.kind = palette_kind_of(event->function), .name = function_name(self, event->function));
    bool sends = event->role == MPITRACE_SEND, receives = event->role == MPITRACE_RECV;

    shape.site = (int32_t)event->site;
    shape.comm = (int32_t)event->comm;
    shape.flags = (int32_t)(event->flags & ~MPITRACE_PENDING);
    if (sends || (!receives && event->send.bytes > 0)) {
        shape.sent = event->send.bytes;
        shape.to = sends || event->gdst != event->rank ? event->gdst : -1;
    }
    if (receives || (!sends && event->recv.bytes > 0)) {
        /* What a request will receive is not known until it ends. */
        shape.received =
            receives && event->flags & (MPITRACE_PENDING | MPITRACE_UNSEEN) ? -1 : event->recv.bytes;
        shape.from = receives || event->gsrc != event->rank ? event->gsrc : -1;
    }
    if (sends || receives)
        shape.tag = event->tag;
    return shape;
}

/* Adds a further message of one call. A peer that differs between them is no longer named. */
static void join_side(int64_t *bytes, int32_t *peer, int64_t more_bytes, int32_t more_peer)
{
    if (more_bytes < 0 && more_peer < 0)
        return;
    *peer = (*bytes < 0 && *peer < 0) || *peer == more_peer ? more_peer : -1;
    if (more_bytes >= 0 && __builtin_add_overflow(*bytes > 0 ? *bytes : 0, more_bytes, bytes))
        *bytes = -1;
}

static void read_call(struct reading *self, const struct mpitrace_event *event, struct span span)
{
    struct timeline *timeline = self->timeline;
    struct track *track = timeline_track(timeline, TRACK_CALLS, event->rank, event->thread, 0);
    struct shape shape = shape_of_call(self, event);
    struct span *last = last_span(track);

    if (event->part == 0) {
        track->untimed = event->flags & MPITRACE_UNTIMED && (track->untimed || (!last && !track->bins));
        timeline->calls++;
        add_span(self, track, span, shape);
    } else if (last && last->begin == span.begin && !self->full) {
        struct shape whole = timeline->shapes.at[last->shape];
        join_side(&whole.sent, &whole.to, shape.sent, shape.to);
        join_side(&whole.received, &whole.from, shape.received, shape.from);
        whole.tag = whole.tag == shape.tag ? shape.tag : -1;
        whole.comm = whole.comm == shape.comm ? shape.comm : 0;
        whole.flags |= shape.flags;
        last->shape = timeline_shape(timeline, whole);
    }
    if (event->function == FN_Pcontrol) {
        shape.kind = KIND_MARK;
        add_span(self, timeline_track(timeline, TRACK_MARKS, event->rank, 0, 0),
                 (struct span){span.begin, span.begin, event->value, 0}, shape);
    }
}

static void read_sample(struct reading *self, const struct mpitrace_event *event, struct span span)
{
    struct timeline *timeline = self->timeline;
    struct track *track = timeline_track(timeline, TRACK_SAMPLES, event->rank, event->thread, 0);
    uint64_t key = (uint64_t)event->rank << 32 | event->stack;
    uint32_t site = self->job->stacks.at[event->stack].site;
    const struct span *last = last_span(track);

    map_put(&timeline->samples, key, map_get(&timeline->samples, key) + 1);
    if (!map_get(&self->symbols, site))
        map_put(&self->symbols, site,
                (uint64_t)timeline_text(timeline, name_of_symbol(self->job, site).text) + 1);
    span.end = span.begin;
    span.begin -= event->value > 0 && event->value < FARTHEST_NS ? event->value : 0;
    if (last && last->end > span.begin && last->end <= span.end)
        span.begin = last->end;
    add_span(self, track, span,
             SHAPE(.kind = KIND_ZONE, .name = (int32_t)map_get(&self->symbols, site) - 1,
                   .stack = (int32_t)event->stack));
}

static void read_other(struct reading *self, const struct mpitrace_event *event, struct span span)
{
    struct timeline *timeline = self->timeline;
    struct shape shape = SHAPE(.stack = (int32_t)event->stack, .flags = (int32_t)event->flags);
    struct track *track;

    if (event->kind == MPITRACE_GAP) {
        shape.kind = event->name == MPITRACE_GAP_LOST    ? KIND_LOST
                     : event->name == MPITRACE_GAP_MUTED ? KIND_MUTED
                                                         : KIND_PAUSED;
        shape.name = timeline_text(timeline, kind_styles[shape.kind].name);
        span.value = event->name == MPITRACE_GAP_LOST ? event->value : 0;
        track = timeline_track(timeline, TRACK_GAPS, event->rank, 0, (uint32_t)shape.kind);
    } else if (event->kind == MPITRACE_ZONE) {
        shape.kind = KIND_ZONE;
        shape.name = timeline_text(timeline, self->job->names.at[event->name].text ?: "zone");
        track = timeline_track(timeline, TRACK_ZONES, event->rank, event->thread,
                               (uint64_t)event->value < ZONE_ROWS ? (uint32_t)event->value : ZONE_ROWS - 1);
    } else {
        shape.kind = KIND_LOCK;
        shape.name = timeline_text(timeline, "mutex wait");
        span.value = (int64_t)event->handle;
        track = timeline_track(timeline, TRACK_LOCKS, event->rank, event->thread, 0);
    }
    add_span(self, track, span, shape);
}

/* Iterations are numbered from the first that was traced, and each ends where the next begins. */
static void read_frame(struct reading *self, const struct mpitrace_event *event)
{
    if (filter_has_rank(self->filter, event->rank))
        add_span(self, timeline_track(self->timeline, TRACK_FRAMES, event->rank, 0, event->name),
                 span_of(self, event->enter_ns, event->enter_ns), SHAPE(.kind = KIND_FRAME));
}

/* A request shows while it is open, also in a window that its call lies before. */
static void read_request(struct reading *self, const struct mpitrace_event *event)
{
    if (self->timeline->bins || self->full || !filter_has_rank(self->filter, event->rank) ||
        !filter_has_function(self->filter, event->function) ||
        !filter_overlaps(self->filter, event->enter_ns, event->done_ns))
        return;
    struct shape shape = shape_of_call(self, event);
    shape.kind = KIND_REQUEST;
    add_span(self, timeline_track(self->timeline, TRACK_REQUESTS, event->rank, 0, 0),
             span_of(self, event->enter_ns, event->done_ns), shape);
}

static void read_event(struct reading *self, const struct mpitrace_event *event)
{
    if (event->kind == MPITRACE_FRAME)
        read_frame(self, event);
    if (event->kind == MPITRACE_DONE)
        read_request(self, event);
    if (!filter_passes(self->filter, event))
        return;
    struct span span = span_of(self, event->enter_ns, event->exit_ns);

    extend(&self->extents[event->rank], span.begin, span.end);
    if (event->kind == MPITRACE_CALL)
        read_call(self, event, span);
    else if (event->kind == MPITRACE_SAMPLE)
        read_sample(self, event, span);
    else if (event->kind == MPITRACE_GAP || event->kind == MPITRACE_ZONE || event->kind == MPITRACE_LOCK)
        read_other(self, event, span);
}

static void read_counter(void *context, const struct counter_value *value)
{
    struct reading *self = context;
    struct span span = span_of(self, value->time_ns, value->time_ns);

    /* It changes with nearly every call, and the rows of requests tell the same. */
    if (value->counter == COUNTER_OPEN_REQUESTS && !self->timeline->bins && self->many_events)
        return;
    span.value = value->value;
    add_span(self, timeline_track(self->timeline, TRACK_COUNTER, value->rank, 0, value->counter), span,
             SHAPE(.kind = KIND_COUNTER, .stack = (int32_t)value->stack));
}

static void read_message(void *context, const struct message *message)
{
    struct reading *self = context;
    struct shape shape = SHAPE(.kind = KIND_COUNTER);

    if (self->full || !filter_has_rank(self->filter, message->send.rank) ||
        !filter_has_rank(self->filter, message->recv.rank))
        return;
    shape.name = function_name(self, message->send.function);
    shape.site = (int32_t)message->send.site;
    shape.comm = (int32_t)message->comm;
    shape.to = message->recv.rank;
    shape.to_thread = (int32_t)message->recv.thread;
    shape.tag = message->tag;
    shape.sent = message->bytes;
    add_span(self,
             timeline_track(self->timeline, TRACK_MESSAGES, message->send.rank, message->send.thread, 0),
             span_of(self, message->send.enter_ns, message->done_ns), shape);
}

static void read_wait(void *context, const struct wait *wait)
{
    struct reading *self = context;

    matrix_count_wait(&self->timeline->waits, wait);
    if (self->timeline->bins) {
        struct track *track = timeline_track(self->timeline, TRACK_CALLS, wait->rank, wait->thread, 0);
        struct span span = span_of(self, wait->begin_ns, wait->end_ns);
        add_to_bins(self->timeline, track, KIND_WAITING, span, 1);
        add_to_bins(self->timeline, track, palette_kind_of(wait->function), span, -1);
    } else if (!self->full) {
        *VEC_PUSH(self->waits) = *wait;
    }
}

/* The last span that begins at or before time, or NULL. */
static struct span *span_at(const struct track *track, int64_t time)
{
    size_t low = 0, high = track->spans.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (track->spans.at[middle].begin > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low ? &track->spans.at[low - 1] : NULL;
}

static void apply_waits(struct reading *self)
{
    struct timeline *timeline = self->timeline;
    int32_t names[WAIT_KINDS] = {0};

    for (int kind = WAIT_NONE + 1; kind < WAIT_KINDS; kind++)
        names[kind] = timeline_text(timeline, wait_kind_name(kind, false));
    for (size_t i = 0; i < self->waits.count; i++) {
        const struct wait *wait = &self->waits.at[i];
        struct span part = span_of(self, wait->begin_ns, wait->end_ns);
        struct span *call =
            span_at(timeline_track(timeline, TRACK_CALLS, wait->rank, wait->thread, 0), part.begin);
        if (!call || call->end <= part.begin)
            continue;
        int64_t waited = (part.end < call->end ? part.end : call->end) - call->begin;
        if (waited <= call->value)
            continue;
        struct shape shape = timeline->shapes.at[call->shape];
        shape.cause = wait->peer;
        shape.why = names[wait->kind];
        call->value = waited;
        call->shape = timeline_shape(timeline, shape);
    }
}

/* Moves each request to the first row that is free. Those that find none share the last. */
static void stack_requests(struct timeline *timeline, size_t index)
{
    struct track all = timeline->tracks.at[index];
    int64_t reach[REQUEST_ROWS];
    uint32_t rows = 0;

    memset(&timeline->tracks.at[index].spans, 0, sizeof all.spans);
    for (size_t i = 0; i < all.spans.count; i++) {
        uint32_t row = 0;
        while (row < rows && row < REQUEST_ROWS - 1 && reach[row] > all.spans.at[i].begin)
            row++;
        rows += row == rows;
        reach[row] = all.spans.at[i].end;
        struct track *track = timeline_track(timeline, TRACK_REQUESTS, all.rank, 0, row);
        *VEC_PUSH(track->spans) = all.spans.at[i];
    }
    free(all.spans.at);
}

/* The last beginning has no known end, and so gives no iteration. */
static void close_frames(const struct timeline *timeline, struct track *track)
{
    size_t kept = 0;

    for (size_t i = 0; i + 1 < track->spans.count; i++) {
        struct span span = {track->spans.at[i].begin, track->spans.at[i + 1].begin, (int64_t)i,
                            track->spans.at[i].shape};
        if (span.end > timeline->begin && span.begin < timeline->end)
            track->spans.at[kept++] = span;
    }
    track->spans.count = kept;
}

static void set_window(struct reading *self)
{
    struct timeline *timeline = self->timeline;
    struct extent all = {0};

    for (size_t rank = 0; rank < self->job->ranks.count; rank++)
        if (self->extents[rank].seen)
            extend(&all, self->extents[rank].begin, self->extents[rank].end);
    timeline->begin = all.begin;
    timeline->end = all.end;
    if (self->filter->by_time) {
        struct span window = span_of(self, self->filter->begin_ns, self->filter->end_ns);
        timeline->begin = window.begin > -FARTHEST_NS ? window.begin : all.begin;
        timeline->end = window.end < FARTHEST_NS ? window.end : all.end;
    }
    if (timeline->end <= timeline->begin)
        timeline->end = timeline->begin + 1000;
}

static void finish(struct reading *self)
{
    struct timeline *timeline = self->timeline;
    const struct results *results = timeline->results;

    for (size_t i = 0; i < results->path_legs.count; i++) {
        const struct moment *leg = &results->path_legs.at[i];
        if (!filter_has_rank(self->filter, leg->rank))
            continue;
        self->most_calls = UINT64_MAX;
        add_span(self, timeline_track(timeline, TRACK_PATH, leg->rank, 0, 0),
                 span_of(self, leg->begin_ns, leg->end_ns), SHAPE(.kind = KIND_COUNTER));
    }
    for (size_t i = 0, count = timeline->tracks.count; i < count; i++) {
        track_sort(&timeline->tracks.at[i]);
        if (timeline->tracks.at[i].type == TRACK_FRAMES)
            close_frames(timeline, &timeline->tracks.at[i]);
        else if (timeline->tracks.at[i].type == TRACK_REQUESTS)
            stack_requests(timeline, i);
    }
    apply_waits(self);
    /* A rank that made no call in the window still has its lane. */
    for (int32_t rank = 0; (size_t)rank < self->job->ranks.count; rank++)
        if (!self->extents[rank].seen && self->job->ranks.at[rank].traced &&
            filter_has_rank(self->filter, rank) && timeline->tracks.count)
            timeline_track(timeline, TRACK_CALLS, rank, 0, 0);
    timeline_arrange(timeline);
    for (size_t i = 0; i < timeline->ranks.count; i++) {
        struct timeline_rank *rank = &timeline->ranks.at[i];
        const struct job_rank *traced = &self->job->ranks.at[rank->rank];
        struct extent *extent = &self->extents[rank->rank];
        if (traced->end_ns > traced->begin_ns)
            extend(extent, timeline_time(self->job, traced->begin_ns),
                   timeline_time(self->job, traced->end_ns));
        rank->begin = extent->begin;
        rank->end = extent->end;
    }
}

/* One pass. Returns false, with the timeline's window set but its tracks unfinished, if it became full. */
static bool fill(struct timeline *timeline, struct input *input, uint64_t most_calls)
{
    struct reading self = {
        .timeline = timeline, .job = timeline->job, .filter = input_filter(input), .most_calls = most_calls};
    struct analysis_options options = {.path_legs = true,
                                       .message = timeline->bins ? NULL : read_message,
                                       .wait = read_wait,
                                       .context = &self};
    struct analysis *analysis = analysis_new(self.job, self.filter, &options);
    struct counters *counters = counters_new(self.job, self.filter, read_counter, &self);

    self.extents = alloc_zeroed(self.job->ranks.count + 1, sizeof *self.extents);
    self.many_events = input_event_count(input) > most_calls / 4;
    input_rewind(input);
    for (const struct mpitrace_event *event; (event = input_next(input));) {
        read_event(&self, event);
        counters_event(counters, event);
        if (!self.full)
            analysis_event(analysis, event);
    }
    counters_finish(counters);
    timeline->results = analysis_finish(analysis);
    if (!timeline->bins)
        set_window(&self);
    if (!self.full)
        finish(&self);
    free(self.extents);
    free(self.waits.at);
    map_free(&self.symbols);
    return !self.full;
}

struct timeline *timeline_read(struct input *input, uint64_t most_calls)
{
    struct timeline *detail = timeline_new(input_job(input));

    /* Its few events, such as MPI_Init, would make the job look as if it never called MPI. */
    if (detail->job->flags & JOB_SUMMARY_ONLY) {
        detail->results = report_analyze(input, &(struct analysis_options){0});
        detail->end = 1000;
        return detail;
    }
    if (fill(detail, input, most_calls))
        return detail;
    struct timeline *overview = timeline_new(detail->job);
    size_t bins = ALL_BINS / (detail->tracks.count + 1);

    overview->begin = detail->begin;
    overview->end = detail->end;
    overview->bins = bins < LEAST_BINS ? LEAST_BINS : bins > MOST_BINS ? MOST_BINS : bins;
    timeline_free(detail);
    fill(overview, input, most_calls);
    return overview;
}

const char *timeline_why_empty(struct input *input)
{
    if (input_event_count(input) && !(input_job(input)->flags & JOB_SUMMARY_ONLY))
        return "no call lies in the chosen time, ranks and functions; widen --start, --duration, --ranks or "
               "--functions";
    return "the input holds no calls; a timeline needs the per-rank logs, or a recording made without "
           "--summary-only";
}
