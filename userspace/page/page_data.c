/*
 * The shapes and then each track, column by column, as variable-length integers. Requests, messages and the
 * critical path come last: their times are mostly those of calls, and so are stored as places among those.
 */
#include <assert.h>
#include <math.h>
#include <zlib.h>

#include "page/page.h"

/* Twice this still fits a double exactly. */
#define LARGEST ((1LL << 52) - 1)

/* The beginnings and ends of a rank's longest lane, numbered in turn. */
struct edges {
    const struct track *lane;
    int64_t last[2]; /* the edge that the previous beginning, and the previous end, was put at */
};

struct packer {
    FILE *out;
    struct edges *edges; /* by rank */
    z_stream zlib;
    size_t used;
    unsigned char plain[1 << 16];
};

static void drain(struct packer *self, int flush)
{
    unsigned char packed[1 << 16];

    self->zlib.next_in = self->plain;
    self->zlib.avail_in = (unsigned)self->used;
    do {
        self->zlib.next_out = packed;
        self->zlib.avail_out = sizeof packed;
        deflate(&self->zlib, flush);
        fwrite(packed, 1, sizeof packed - self->zlib.avail_out, self->out);
    } while (!self->zlib.avail_out);
    self->used = 0;
}

static void put_byte(struct packer *self, unsigned char byte)
{
    self->plain[self->used++] = byte;
    if (self->used == sizeof self->plain)
        drain(self, Z_NO_FLUSH);
}

static void put_unsigned(struct packer *self, uint64_t value)
{
    for (; value > 127; value >>= 7)
        put_byte(self, value | 128);
    put_byte(self, value);
}

static void put_signed(struct packer *self, int64_t value)
{
    value = value > LARGEST ? LARGEST : value < -LARGEST ? -LARGEST : value;
    put_unsigned(self, value < 0 ? -2 * value - 1 : 2 * value);
}

static void put_shapes(struct packer *self, const struct timeline *timeline)
{
    for (size_t field = 0; field < 14; field++) {
        for (size_t i = 0; i < timeline->shapes.count; i++) {
            const struct shape *s = &timeline->shapes.at[i];
            const int64_t fields[14] = {s->kind,  s->name, s->site,      s->stack,   s->comm,
                                        s->flags, s->to,   s->to_thread, s->from,    s->tag,
                                        s->cause, s->why,  s->sent,      s->received};
            put_signed(self, fields[field]);
        }
    }
}

static void put_track(struct packer *self, const struct track *track, size_t bins)
{
    const struct span *spans = track->spans.at;
    size_t count = track->spans.count;

    for (size_t i = 0; track->bins && i < bins * track_layers(track); i++)
        put_byte(self, (unsigned char)lround(fmin(1, fmax(0, track->bins[i])) * 255));
    for (size_t i = 0; i < count; i++)
        put_signed(self, spans[i].begin - (i ? spans[i - 1].end : 0));
    for (size_t i = 0; i < count; i++)
        put_unsigned(self, (uint64_t)(spans[i].end - spans[i].begin));
    for (size_t i = 0; i < count; i++)
        put_unsigned(self, spans[i].shape);
    for (size_t i = 0; i < count; i++)
        put_signed(self, spans[i].value);
}

static int64_t edge_time(const struct track *lane, int64_t edge)
{
    if (!lane->spans.count)
        return 0;
    return edge % 2 ? lane->spans.at[edge / 2].end : lane->spans.at[edge / 2].begin;
}

/* The step to the last edge up to time, with a bit that tells whether a distance from that edge follows. */
static void put_at_edge(struct packer *self, struct edges *edges, bool is_end, int64_t time)
{
    int64_t count = 2 * (int64_t)edges->lane->spans.count, last = edges->last[is_end], low = last,
            high = last + 1;

    for (int64_t step = 1; low > 0 && edge_time(edges->lane, low) > time; step *= 2)
        low = low > step ? low - step : 0;
    for (int64_t step = 1; high < count && edge_time(edges->lane, high) <= time; step *= 2)
        high = high + step < count ? high + step : count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(edge_time(edges->lane, middle) > time ? &high : &low) = middle;
    }
    int64_t distance = time - edge_time(edges->lane, low);

    put_signed(self, 2 * (low - last) + (distance != 0));
    if (distance)
        put_signed(self, distance);
    edges->last[is_end] = low;
}

static void put_anchored_track(struct packer *self, const struct timeline *timeline,
                               const struct track *track)
{
    struct edges *own = &self->edges[track->rank];

    assert(own->lane); /* timeline_arrange gives one to each rank that has a track */
    VEC_EACH (span, track->spans)
        put_unsigned(self, span->shape);
    VEC_EACH (span, track->spans)
        put_at_edge(self, own, false, span->begin);
    VEC_EACH (span, track->spans) {
        struct edges *end =
            track->type == TRACK_MESSAGES ? &self->edges[timeline->shapes.at[span->shape].to] : own;
        put_at_edge(self, end->lane ? end : own, true, span->end);
    }
}

static bool is_anchored(const struct track *track)
{
    return !track->bins &&
           (track->type == TRACK_REQUESTS || track->type == TRACK_MESSAGES || track->type == TRACK_PATH);
}

void page_data(FILE *out, const struct timeline *timeline)
{
    struct packer *self = alloc_zeroed(1, sizeof *self);

    self->out = out;
    if (deflateInit(&self->zlib, Z_BEST_SPEED) != Z_OK)
        abort();
    put_shapes(self, timeline);
    self->edges = alloc_zeroed(timeline->job->ranks.count + 1, sizeof *self->edges);
    VEC_EACH (track, timeline->tracks) {
        struct edges *edges = &self->edges[track->rank];
        if (track->type == TRACK_CALLS && (!edges->lane || track->spans.count > edges->lane->spans.count))
            edges->lane = track;
        if (!is_anchored(track))
            put_track(self, track, timeline->bins);
    }
    VEC_EACH (track, timeline->tracks)
        if (is_anchored(track))
            put_anchored_track(self, timeline, track);
    drain(self, Z_FINISH);
    deflateEnd(&self->zlib);
    free(self->edges);
    free(self);
}
