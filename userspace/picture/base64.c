#include "picture/base64.h"

#include <stdint.h>

#include "base/alloc.h"

#define GROUPS_IN_PIECE 15000

struct encoder {
    FILE *out;
    const char *divider;
    size_t groups;
    uint32_t bits;
    int held; /* bytes in bits */
};

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void put_group(struct encoder *self)
{
    uint32_t bits = self->bits << 8 * (3 - self->held);

    if (self->groups++ % GROUPS_IN_PIECE == 0)
        fputs(self->divider, self->out);
    for (int i = 0; i < 4; i++)
        putc_unlocked(i <= self->held ? letters[bits >> (18 - 6 * i) & 63] : '=', self->out);
    self->bits = self->held = 0;
}

static ssize_t encode(void *cookie, const char *data, size_t bytes)
{
    struct encoder *self = cookie;

    for (size_t i = 0; i < bytes; i++) {
        self->bits = self->bits << 8 | (unsigned char)data[i];
        if (++self->held == 3)
            put_group(self);
    }
    return (ssize_t)bytes;
}

static int finish(void *cookie)
{
    struct encoder *self = cookie;

    if (self->held)
        put_group(self);
    free(self);
    return 0;
}

FILE *base64_open(FILE *out, const char *divider)
{
    struct encoder *self = alloc_zeroed(1, sizeof *self);

    *self = (struct encoder){.out = out, .divider = divider};
    FILE *stream = fopencookie(self, "w", (cookie_io_functions_t){.write = encode, .close = finish});
    if (!stream)
        abort();
    return stream;
}
