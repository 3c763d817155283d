#include "resolve/comms.h"

#include <string.h>

#define KNOWN_BYTES 80  /* about: a known_comm and its place in the map */
#define ENTRY_BYTES 256 /* the same for a job_comm, with its name */

void comm_draft_add(struct comm_draft *draft, const struct record_members *members)
{
    __typeof__(*draft->groups) *group = &draft->groups[members->remote != 0];

    if (!members->first && !members->remote)
        draft->groups[1].count = 0;
    if (!members->first)
        group->count = 0;
    for (uint32_t i = 0; i < members->count && i < CHUNK && group->count == members->first + i; i++)
        *VEC_PUSH(*group) = members->ranks[i];
}

void comm_draft_free(struct comm_draft *draft)
{
    VEC_FREE(draft->groups[0]);
    VEC_FREE(draft->groups[1]);
}

/* The process must find itself at its own place: if not, the library keeps its members some other way. */
static bool draft_is_sound(const struct comm_draft *draft, const struct comm *comm, int32_t own_rank)
{
    return draft->groups[0].count == (size_t)comm->size &&
           draft->groups[1].count == (size_t)comm->remote_size &&
           (own_rank < 0 || draft->groups[0].at[comm->rank] == own_rank);
}

/* Both sides of an inter-communicator must put the same group first. */
static bool local_comes_first(const struct comm_draft *draft)
{
    return !draft->groups[1].count || (uint32_t)draft->groups[0].at[0] <= (uint32_t)draft->groups[1].at[0];
}

static void fill_members(struct job_comm *entry, const struct comm_draft *draft, int32_t world_size,
                         uint64_t context)
{
    bool first = local_comes_first(draft), whole = true;
    int32_t *member = entry->members = alloc_zeroed((size_t)entry->size, sizeof *entry->members);

    entry->first_size = (int32_t)draft->groups[!first].count;
    entry->key = context;
    for (int i = 0; i < 2; i++)
        VEC_EACH (rank, draft->groups[i ^ !first]) {
            *member = *rank >= 0 && *rank < (world_size > 0 ? world_size : JOB_MAX_RANKS) ? *rank : -1;
            whole &= *member >= 0;
            entry->key = map_mix(entry->key, (uint64_t)*member++);
        }
    entry->key = whole && context ? entry->key | 1 : 0;
}

static bool has_room(struct job *job)
{
    if (job->comm_bytes >= COMMS_MOST_BYTES)
        job_add_note(
            job,
            "The job made more communicators than the tracer keeps. Calls on the later ones are unresolved.");
    return job->comm_bytes < COMMS_MOST_BYTES;
}

void comms_add(struct comms *comms, struct job *job, const struct record_comm *record,
               struct comm_draft *draft, int32_t own_rank)
{
    const struct comm *comm = &record->comm;
    char name[NAME_BYTES + 1] = "";

    memcpy(name, record->name, NAME_BYTES);
    if (comm->id && !comms_find(comms, comm->id) && comm->rank >= 0 && comm->rank < comm->size &&
        comm->size <= MAX_ITEMS && comm->remote_size >= 0 && comm->remote_size <= MAX_ITEMS &&
        has_room(job)) {
        size_t before = job->comms.count;
        struct job_comm entry = {
            .name = *name ? name : NULL, .size = comm->size + comm->remote_size, .first_size = comm->size};
        struct known_comm *known = alloc_zeroed(1, sizeof *known);
        /* The standard fixes these members, whatever the library. */
        if (!draft->groups[0].count && !strcmp(name, "MPI_COMM_WORLD") && comm->size == job->world_size)
            for (int32_t rank = 0; rank < comm->size; rank++)
                *VEC_PUSH(draft->groups[0]) = rank;
        if (draft_is_sound(draft, comm, own_rank))
            fill_members(&entry, draft, job->world_size, record->context);
        *known = (struct known_comm){job_intern_comm(job, &entry), comm->size,
                                     comm->remote_size ?: comm->size, NULL, NULL};
        job->comm_bytes += KNOWN_BYTES;
        if (job->comms.count > before)
            job->comm_bytes += ENTRY_BYTES + (entry.members ? (size_t)entry.size * sizeof *entry.members : 0);
        const int32_t *members = job->comms.at[known->index].members;
        if (entry.members && members) {
            known->local = members + (local_comes_first(draft) ? 0 : comm->remote_size);
            known->remote =
                !comm->remote_size ? members : members + (local_comes_first(draft) ? comm->size : 0);
        }
        free(entry.members);
        map_put_pointer(&comms->by_id, comm->id, known);
    }
    draft->groups[0].count = draft->groups[1].count = 0;
}

void comms_free(struct comms *comms)
{
    MAP_EACH (entry, &comms->by_id)
        free((void *)(uintptr_t)entry->value);
    map_free(&comms->by_id);
}
