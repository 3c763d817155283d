#include "resolve/tallies.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "mpi/functions.h"

#define KBPS_PER_GBPS 1e6

_Static_assert(SIZE_BINS == JOB_SIZE_BINS, "the histograms differ");

static void add_to_pair(struct tallies *tallies, int32_t src, int32_t dst, bool at_sender,
                        const struct pair_tally *tally)
{
    uint64_t key = (uint64_t)src << 33 | (uint64_t)dst << 1 | at_sender;

    if (src < 0 || dst < 0 || !tally->count)
        return;
    if (!map_get(&tallies->pairs, key)) {
        (void)VEC_PUSH(tallies->reading);
        map_put(&tallies->pairs, key, tallies->reading.count);
    }
    struct job_pair *pair = &tallies->reading.at[map_get(&tallies->pairs, key) - 1];
    if (!pair->count)
        *pair = (struct job_pair){
            .src = src, .dst = dst, .at_sender = at_sender, .first_ns = INT64_MAX, .min_bytes = UINT64_MAX};
    pair->first_ns = MIN(pair->first_ns, (int64_t)~tally->first_ns);
    pair->last_ns = MAX(pair->last_ns, (int64_t)tally->last_ns);
    pair->count += tally->count;
    pair->bytes += tally->bytes;
    pair->min_bytes = MIN(pair->min_bytes, ~tally->min_bytes);
    pair->max_bytes = MAX(pair->max_bytes, tally->max_bytes);
    if (!tally->timed)
        return;
    pair->min_gbps = fmin(pair->timed ? pair->min_gbps : INFINITY, (double)~tally->min_kbps / KBPS_PER_GBPS);
    pair->max_gbps = fmax(pair->max_gbps, (double)tally->max_kbps / KBPS_PER_GBPS);
    pair->sum_gbps += (double)tally->sum_kbps / KBPS_PER_GBPS;
    pair->timed += tally->timed;
}

void tallies_add_pair(struct tallies *tallies, const struct resolver *resolver, const struct pair_key *key,
                      const struct pair_tally *tally)
{
    const struct known_comm *comm = comms_find(&resolver->comms, key->comm);
    bool sends = key->flags & ROW_OWN_SRC;
    int32_t peer = sends ? key->dst : key->src, me = resolver->rank;

    for (int32_t rank = MAX(peer, 0); comm && rank < (peer < 0 ? comm->remote_size : peer + 1); rank++) {
        int32_t other = comm_peer(comm, rank);
        if (peer >= 0 || other != me)
            add_to_pair(tallies, sends ? me : other, sends ? other : me, sends, tally);
    }
}

void tallies_add_total(struct tallies *tallies, struct resolver *resolver, const struct total_key *key,
                       const struct total_tally *tally)
{
    struct job *job = resolver->job;
    uint64_t name = (uint64_t)resolver->rank << 32 | key->function;

    if (!map_get(&tallies->totals, name)) {
        (void)VEC_PUSH(job->totals);
        map_put(&tallies->totals, name, job->totals.count);
    }
    struct job_total *total = &job->totals.at[map_get(&tallies->totals, name) - 1];
    if (!(function_get(key->function)->flags & FN_QUIET))
        resolver->counts[COUNT_CALLS] += tally->rows;
    resolver->further_rows += tally->rows - tally->calls;
    if (total->revision && total->calls == tally->calls && total->received_bytes == tally->received_bytes)
        return;
    *total = (struct job_total){.rank = resolver->rank,
                                .function = (uint16_t)key->function,
                                .calls = tally->calls,
                                .time_ns = tally->time_ns,
                                .sent_bytes = tally->sent_bytes,
                                .received_bytes = tally->received_bytes};
    memcpy(total->sizes, tally->sizes, sizeof total->sizes);
    job_touch(job, &total->revision);
}

void tallies_commit(struct tallies *tallies, struct job *job)
{
    while (job->pairs.count < tallies->reading.count)
        (void)VEC_PUSH(job->pairs);
    for (size_t i = 0; i < tallies->reading.count; i++) {
        struct job_pair *read = &tallies->reading.at[i], *pair = &job->pairs.at[i];
        if (read->count && (read->count != pair->count || read->timed != pair->timed)) {
            *pair = *read;
            job_touch(job, &pair->revision);
        }
        read->count = 0;
    }
}

void tallies_free(struct tallies *tallies)
{
    map_free(&tallies->pairs);
    map_free(&tallies->totals);
    VEC_FREE(tallies->reading);
}
