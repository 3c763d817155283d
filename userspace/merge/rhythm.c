/* No real job repeats to the microsecond, so the intervals between its calls are a fingerprint. */
#include "merge/rhythm.h"

#include <limits.h>

#define MAX_INTERVALS 96
/* Differences below this tell nothing. */
#define NOISE_NS 256
/* The next best shift must be worse by this, which is 2^48 in the product of the differences. */
#define MARGIN_BITS 48

static uint64_t interval(struct rhythm rhythm, size_t i)
{
    return (uint64_t)rhythm.at[(i + 1) * rhythm.step] - (uint64_t)rhythm.at[i * rhythm.step];
}

bool rhythm_match(struct rhythm a, struct rhythm b, ptrdiff_t *shift)
{
    size_t shorter = a.count < b.count ? a.count : b.count;
    size_t length = shorter / 2 < MAX_INTERVALS ? shorter / 2 : MAX_INTERVALS;
    size_t start = (a.count - length) / 2;
    int best = INT_MAX, second = INT_MAX;
    uint64_t pattern[MAX_INTERVALS];

    if (shorter < RHYTHM_MIN_COUNT)
        return false;
    for (size_t i = 0; i < length; i++)
        pattern[i] = interval(a, start + i);
    for (size_t at = 0; at + length < b.count; at++) {
        int bits = 0;
        /* By logarithms, so that one long stall does not decide. */
        for (size_t i = 0; i < length; i++) {
            uint64_t other = interval(b, at + i);
            bits += 64 - __builtin_clzll((other > pattern[i] ? other - pattern[i] : pattern[i] - other) |
                                         NOISE_NS);
        }
        second = bits < best ? best : bits < second ? bits : second;
        if (bits < best) {
            best = bits;
            *shift = (ptrdiff_t)at - (ptrdiff_t)start;
        }
    }
    return second - best >= MARGIN_BITS + (int)length / 2;
}
