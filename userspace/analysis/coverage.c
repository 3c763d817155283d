#include "analysis/coverage.h"

#include <string.h>
#include <sys/param.h>

#define MOST_PERIODS 1024
#define EXACT_PERIODS 256
#define COARSE_PERIODS 256

static int64_t covered_part(const struct covered_period *period, int64_t begin_ns, int64_t end_ns)
{
    int64_t length = period->end_ns - period->begin_ns;
    int64_t shared = MIN(end_ns, period->end_ns) - MAX(begin_ns, period->begin_ns);

    if (shared <= 0 || period->covered_ns == length)
        return MAX(shared, 0);
    if (shared == length)
        return period->covered_ns;
    return (int64_t)((double)period->covered_ns * (double)shared / (double)length);
}

int64_t coverage_within(const struct coverage *coverage, int64_t begin_ns, int64_t end_ns)
{
    int64_t covered = 0;

    for (size_t i = coverage->periods.count; i && coverage->periods.at[i - 1].end_ns > begin_ns; i--)
        covered += covered_part(&coverage->periods.at[i - 1], begin_ns, end_ns);
    return covered;
}

int64_t coverage_beyond(const struct coverage *coverage, const struct coverage *other, int64_t begin_ns,
                        int64_t end_ns)
{
    int64_t covered = 0;

    for (size_t i = coverage->periods.count; i && coverage->periods.at[i - 1].end_ns > begin_ns; i--) {
        const struct covered_period *period = &coverage->periods.at[i - 1];
        int64_t from_ns = MAX(begin_ns, period->begin_ns), to_ns = MIN(end_ns, period->end_ns);
        if (from_ns < to_ns)
            covered += MAX(covered_part(period, from_ns, to_ns) - coverage_within(other, from_ns, to_ns), 0);
    }
    return covered;
}

static void coarsen(struct coverage *coverage)
{
    struct covered_period *periods = coverage->periods.at;
    size_t old = coverage->periods.count - EXACT_PERIODS, kept = 1;
    int64_t width = (periods[old].begin_ns - periods[0].begin_ns) / COARSE_PERIODS + 1;

    for (size_t i = 1; i < coverage->periods.count; i++) {
        if (i < old && periods[i].end_ns - periods[kept - 1].begin_ns <= width) {
            periods[kept - 1].end_ns = periods[i].end_ns;
            periods[kept - 1].covered_ns += periods[i].covered_ns;
        } else {
            periods[kept++] = periods[i];
        }
    }
    coverage->periods.count = kept;
}

int64_t coverage_add(struct coverage *coverage, int64_t begin_ns, int64_t end_ns)
{
    if (end_ns <= begin_ns)
        return 0;
    if (coverage->periods.count >= MOST_PERIODS)
        coarsen(coverage);
    int64_t added = end_ns - begin_ns - coverage_within(coverage, begin_ns, end_ns);
    struct covered_period joined = {begin_ns, end_ns, added};
    size_t count = coverage->periods.count, after = count;

    (void)VEC_PUSH(coverage->periods);
    struct covered_period *periods = coverage->periods.at;
    while (after && periods[after - 1].begin_ns >= end_ns)
        after--;
    size_t first = after;
    for (; first && periods[first - 1].end_ns > begin_ns; first--) {
        joined.begin_ns = MIN(joined.begin_ns, periods[first - 1].begin_ns);
        joined.end_ns = MAX(joined.end_ns, periods[first - 1].end_ns);
        joined.covered_ns += periods[first - 1].covered_ns;
    }
    memmove(&periods[first + 1], &periods[after], (count - after) * sizeof *periods);
    periods[first] = joined;
    coverage->periods.count = first + 1 + count - after;
    return added;
}
