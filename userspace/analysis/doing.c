#include "analysis/doing.h"

#include "analysis/site_groups.h"
#include "analysis/tables.h"

#define ALL_SAMPLES (1 << 23) /* for all ranks together; beyond it every second one is kept, and so on */
#define ALL_PERIODS (1 << 22)
#define LEAST_SAMPLES 3

struct sample {
    int64_t ns;
    uint32_t site;
    bool kept_waiting;
};

struct sampled_rank {
    VEC(struct sample) samples; /* in the order of time */
    VEC(struct moment) ahead;   /* periods that end after the last sample; disjoint, and in order */
    size_t passed;              /* of those, how many no longer do */
    uint64_t seen;
    unsigned halvings;
};

struct doing {
    const struct job *job;
    struct site_groups symbols;
    VEC(struct sampled_rank) ranks;
};

struct doing *doing_new(const struct job *job)
{
    struct doing *doing = alloc_zeroed(1, sizeof *doing);

    doing->job = job;
    doing->symbols.by_symbol = true;
    return doing;
}

void doing_free(struct doing *doing)
{
    VEC_EACH (rank, doing->ranks) {
        free(rank->samples.at);
        free(rank->ahead.at);
    }
    site_groups_free(&doing->symbols);
    free(doing->ranks.at);
    free(doing);
}

void doing_sample(struct doing *doing, const struct mpitrace_event *event)
{
    struct sampled_rank *rank = TABLE_AT(doing->ranks, event->rank);
    struct sample sample = {event->enter_ns, doing->job->stacks.at[event->stack].site, false};

    if (rank->seen++ % (1ULL << rank->halvings))
        return;
    if (rank->samples.count > ALL_SAMPLES / doing->job->ranks.count + 64) {
        rank->samples.count /= 2;
        for (size_t i = 0; i < rank->samples.count; i++)
            rank->samples.at[i] = rank->samples.at[2 * i];
        rank->halvings++;
    }
    while (rank->passed < rank->ahead.count && rank->ahead.at[rank->passed].end_ns < sample.ns)
        rank->passed++;
    if (rank->passed == rank->ahead.count)
        rank->passed = rank->ahead.count = 0;
    sample.kept_waiting = rank->ahead.count && rank->ahead.at[rank->passed].begin_ns <= sample.ns;

    size_t at = rank->samples.count;
    (void)VEC_PUSH(rank->samples);
    for (; at && at + 256 > rank->samples.count && rank->samples.at[at - 1].ns > sample.ns; at--)
        rank->samples.at[at] = rank->samples.at[at - 1];
    rank->samples.at[at] = sample;
}

void doing_keep_waiting(struct doing *doing, int32_t rank_number, int64_t begin_ns, int64_t end_ns)
{
    if (doing->job->stacks.count <= 1)
        return;
    struct sampled_rank *rank = TABLE_AT(doing->ranks, rank_number);
    size_t low = 0, high = rank->samples.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        *(rank->samples.at[middle].ns < begin_ns ? &low : &high) =
            middle + (rank->samples.at[middle].ns < begin_ns);
    }
    for (; low < rank->samples.count && rank->samples.at[low].ns <= end_ns; low++)
        rank->samples.at[low].kept_waiting = true;
    if (low < rank->samples.count)
        return;
    for (; rank->ahead.count > rank->passed && rank->ahead.at[rank->ahead.count - 1].end_ns >= begin_ns;
         rank->ahead.count--)
        begin_ns = MIN(begin_ns, rank->ahead.at[rank->ahead.count - 1].begin_ns);
    if (rank->ahead.count <= ALL_PERIODS / doing->job->ranks.count)
        *VEC_PUSH(rank->ahead) = (struct moment){rank_number, begin_ns, end_ns};
}

uint32_t doing_most(struct doing *doing, int32_t rank, double *share)
{
    struct map counts = {0};
    uint64_t all = 0, most = 0;
    uint32_t best = 0;

    VEC_EACH (sample, TABLE_AT(doing->ranks, rank)->samples) {
        if (!sample->kept_waiting)
            continue;
        uint32_t site = site_groups_find(&doing->symbols, doing->job, sample->site);
        uint64_t count = map_get(&counts, site) + 1;
        map_put(&counts, site, count);
        best = count > most ? site : best;
        most = MAX(most, count);
        all++;
    }
    map_free(&counts);
    *share = most >= LEAST_SAMPLES ? (double)most / (double)all : 0;
    return most >= LEAST_SAMPLES ? best : 0;
}
