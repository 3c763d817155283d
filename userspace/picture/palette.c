#include "picture/palette.h"

#include <math.h>

#include "base/alloc.h"
#include "mpi/functions.h"

/* Waiting is the only warm colour among the calls, so that it is seen first. */
const struct kind_style kind_styles[KINDS] = {
    [KIND_WAITING] = {"waiting", 0xe8710a, true, false},
    [KIND_SEND] = {"send", 0x0072b2, true, false},
    [KIND_RECEIVE] = {"receive", 0x56b4e9, true, false},
    [KIND_COMPLETE] = {"completion", 0x009e73, true, false},
    [KIND_COLLECTIVE] = {"collective", 0x4b2e83, true, false},
    [KIND_RMA] = {"one-sided", 0xcc79a7, true, false},
    [KIND_FILE] = {"file", 0xd9cf45, true, false},
    [KIND_OTHER] = {"other MPI", 0x98a2ae, true, false},
    [KIND_REQUEST] = {"requests", 0x8fb3a9, true, false},
    [KIND_LOST] = {"calls lost", 0xc62828, true, true},
    [KIND_MUTED] = {"polls muted", 0x5f6b7a, true, true},
    [KIND_PAUSED] = {"not traced", 0x1f2933, true, true},
    [KIND_LOCK] = {"locks", 0x8c510a, true, false},
    [KIND_MARK] = {"marks", 0xd81b60, true, false},
    [KIND_FRAME] = {"frames", 0xc5ced8, false, false},
    [KIND_ZONE] = {"zones", 0xb9d3ee, false, false},
    [KIND_COUNTER] = {"counters", 0xc3d5e6, false, false},
};

const uint32_t palette_pastels[PASTELS] = {0xb9d3ee, 0xc4e3c0, 0xf3dfa2, 0xd9c7ea,
                                           0xb5e0df, 0xf2c6d3, 0xdcd9b0, 0xc9cdf2};

enum span_kind palette_kind_of(unsigned function)
{
    const struct function *about = function_get(function);

    switch (about->class) {
    case CLASS_SEND:
    case CLASS_SENDRECV:
    case CLASS_START:
        return KIND_SEND;
    case CLASS_RECV:
    case CLASS_PROBE:
        return KIND_RECEIVE;
    case CLASS_COMPLETE:
        return KIND_COMPLETE;
    case CLASS_RMA:
    case CLASS_RMA_SYNC:
        return KIND_RMA;
    case CLASS_FILE:
        return KIND_FILE;
    default:
        return function_is_collective(about) ? KIND_COLLECTIVE : KIND_OTHER;
    }
}

uint32_t palette_ramp(double share)
{
    /* Viridis, which is in the public domain, at nine even steps. */
    static const uint32_t stops[] = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                     0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
    const int last = COUNT_OF(stops) - 1;
    double at = fmin(fmax(share, 0), 1) * last;
    int low = at < last ? (int)at : last - 1;
    uint32_t color = 0;

    for (int shift = 0; shift < 24; shift += 8) {
        double from = stops[low] >> shift & 255, to = stops[low + 1] >> shift & 255;
        color |= (uint32_t)lround(from + (to - from) * (at - low)) << shift;
    }
    return color;
}

uint32_t palette_text_on(uint32_t color)
{
    double light = 0.3 * (color >> 16) + 0.59 * (color >> 8 & 255) + 0.11 * (color & 255);

    return light > 135 ? COLOR_INK : COLOR_PAPER;
}
