#include "stuck/snapshot.h"

#include <string.h>
#include <sys/param.h>

static size_t position_of(const struct snapshot *snapshot, int32_t rank)
{
    size_t low = 0;

    for (size_t high = snapshot->ranks.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (snapshot->ranks.at[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct wait_rank *snapshot_rank(const struct snapshot *snapshot, int32_t rank)
{
    size_t at = position_of(snapshot, rank);

    return at < snapshot->ranks.count && snapshot->ranks.at[at].rank == rank ? &snapshot->ranks.at[at] : NULL;
}

struct wait_rank *snapshot_add_rank(struct snapshot *snapshot, int32_t rank)
{
    size_t at = position_of(snapshot, rank);

    if (!snapshot_rank(snapshot, rank)) {
        struct wait_rank *last = VEC_PUSH(snapshot->ranks), *entry = &snapshot->ranks.at[at];
        memmove(entry + 1, entry, (size_t)(last - entry) * sizeof *entry);
        *entry = (struct wait_rank){.rank = rank};
    }
    if (rank >= snapshot->world_size)
        snapshot->world_size = rank + 1;
    return &snapshot->ranks.at[at];
}

uint32_t wait_rank_comm(struct wait_rank *rank, uint64_t handle)
{
    if (!rank->comms.count)
        VEC_PUSH(rank->comms)->handle = 0;
    for (size_t i = 0; i < rank->comms.count; i++)
        if (rank->comms.at[i].handle == handle)
            return (uint32_t)i;
    VEC_PUSH(rank->comms)->handle = handle;
    return (uint32_t)rank->comms.count - 1;
}

static int compare_ranks(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;

    return (a > b) - (a < b);
}

void wait_comm_set_members(struct wait_comm *comm, const int32_t *ranks, size_t count)
{
    int32_t *sorted = alloc_copy(ranks, count * sizeof *ranks);

    qsort(sorted, count, sizeof *sorted, compare_ranks);
    bool known = count && sorted[0] >= 0;
    rank_set_free(&comm->members);
    for (size_t i = 0; known && i < count; i++)
        rank_set_add(&comm->members, sorted[i]);
    free(sorted);
}

void wait_thread_place(struct wait_thread *thread, const struct job *job, uint32_t site)
{
    if (!site)
        return;
    const struct job_site *entry = &job->sites.at[site];
    const char *module = job->modules.at[entry->module].path;
    free(thread->symbol);
    free(thread->file);
    thread->symbol = entry->symbol ? alloc_string(entry->symbol) : NULL;
    thread->line = entry->file ? entry->line : 0;
    thread->file = thread->line ? alloc_string(entry->file)
                   : module     ? alloc_printf("%s+%#llx", module, (unsigned long long)entry->offset)
                                : NULL;
}

void wait_thread_free(struct wait_thread *thread)
{
    free(thread->call);
    free(thread->symbol);
    free(thread->file);
    VEC_FREE(thread->awaited.list);
    *thread = (struct wait_thread){0};
}

void wait_rank_free(struct wait_rank *rank)
{
    for (size_t i = 0; i < rank->threads.count; i++)
        wait_thread_free(&rank->threads.at[i]);
    for (size_t i = 0; i < rank->comms.count; i++) {
        free(rank->comms.at[i].name);
        rank_set_free(&rank->comms.at[i].members);
    }
    VEC_FREE(rank->threads);
    VEC_FREE(rank->comms);
    VEC_FREE(rank->pending.list);
    free(rank->host);
    *rank = (struct wait_rank){0};
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->ranks.count; i++)
        wait_rank_free(&snapshot->ranks.at[i]);
    VEC_FREE(snapshot->ranks);
    free(snapshot->key);
    free(snapshot->name);
    *snapshot = (struct snapshot){0};
}

static void take_ranks(struct snapshot *whole, struct snapshot *part)
{
    bool repeated = false;

    for (size_t i = 0; i < part->ranks.count; i++) {
        if (snapshot_rank(whole, part->ranks.at[i].rank)) {
            repeated = true;
            continue;
        }
        *snapshot_add_rank(whole, part->ranks.at[i].rank) = part->ranks.at[i];
        part->ranks.at[i] = (struct wait_rank){0};
    }
    if (part->world_size > whole->world_size)
        whole->world_size = part->world_size;
    /* A host that is given twice must not make the ranks of another look dead. */
    if (!repeated && part->launched <= whole->world_size - whole->launched)
        whole->launched += part->launched;
    snapshot_free(part);
}

void snapshots_join(struct snapshots *snapshots, struct snapshot *part)
{
    for (size_t i = 0; i < snapshots->jobs.count; i++) {
        if (part->key && snapshots->jobs.at[i].key && !strcmp(part->key, snapshots->jobs.at[i].key)) {
            struct snapshot *job = &snapshots->jobs.at[i];
            job->from_ms = MAX(job->from_ms, part->from_ms);
            job->until_ms = MIN(job->until_ms, part->until_ms);
            take_ranks(job, part);
            return;
        }
    }
    *VEC_PUSH(snapshots->jobs) = *part;
    *part = (struct snapshot){0};
}

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t i = 0; i < snapshots->jobs.count; i++)
        snapshot_free(&snapshots->jobs.at[i]);
    VEC_FREE(snapshots->jobs);
}
