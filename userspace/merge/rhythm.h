/* Lines up two records of the same happenings, taken on different clocks and from different starts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RHYTHM_MIN_COUNT 32

/* Time i is at[i * step]. */
struct rhythm {
    const int64_t *at;
    size_t count, step;
};

/* Finds the shift at which a's time i is b's time i + shift. False unless one fits far better than all
 * others. */
bool rhythm_match(struct rhythm a, struct rhythm b, ptrdiff_t *shift);
