/* From one host's clock to the job's. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "base/alloc.h"
#include "store/chunk.h"

/* All zeroes changes nothing. */
struct clock_map {
    int64_t shift_ns; /* what the wall clocks say */
    /* The rest comes from messages, and works on shifted times since zero_ns, which fit a double. */
    int64_t zero_ns;
    double offset_ns, drift;
    VEC(double) knots; /* where a line will not do: corrections, evenly spaced over corrected times */
    double first_knot_ns, knot_step_ns;
    int64_t error_ns; /* against the first host; -1 if messages do not bound it */
};

static inline int64_t clock_limit(__int128 ns)
{
    return ns >= FORMAT_TIME_LIMIT_NS    ? FORMAT_TIME_LIMIT_NS - 1
           : ns <= -FORMAT_TIME_LIMIT_NS ? 1 - FORMAT_TIME_LIMIT_NS
                                         : (int64_t)ns;
}

static inline double clock_map_since_zero(const struct clock_map *map, int64_t ns)
{
    return (double)(clock_limit((__int128)ns + map->shift_ns) - map->zero_ns);
}

static inline double clock_map_correction(const struct clock_map *map, double since_zero)
{
    double linear = map->offset_ns + map->drift * since_zero;

    if (map->knots.count < 2)
        return linear;
    double last = (double)(map->knots.count - 1);
    double place = fmin(fmax((since_zero + linear - map->first_knot_ns) / map->knot_step_ns, 0), last);
    size_t knot = (size_t)fmin(place, last - 1);
    return linear + map->knots.at[knot] +
           (place - (double)knot) * (map->knots.at[knot + 1] - map->knots.at[knot]);
}

static inline int64_t clock_map_apply(const struct clock_map *map, int64_t ns)
{
    double correction = clock_map_correction(map, clock_map_since_zero(map, ns));

    return clock_limit((__int128)ns + map->shift_ns + (fabs(correction) < 0x1p62 ? (int64_t)correction : 0));
}
