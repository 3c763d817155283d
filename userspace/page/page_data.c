/* The shapes and then each track, column by column, as variable-length integers. */
#include <math.h>
#include <zlib.h>

#include "page/page.h"

/* Twice this still fits a double exactly. */
#define LARGEST ((1LL << 52) - 1)

struct packer {
    FILE *out;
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

void page_data(FILE *out, const struct timeline *timeline)
{
    struct packer *self = alloc_zeroed(1, sizeof *self);

    self->out = out;
    if (deflateInit(&self->zlib, Z_BEST_SPEED) != Z_OK)
        abort();
    put_shapes(self, timeline);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        put_track(self, &timeline->tracks.at[i], timeline->bins);
    drain(self, Z_FINISH);
    deflateEnd(&self->zlib);
    free(self);
}
