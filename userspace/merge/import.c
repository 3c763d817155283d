#include "merge/import.h"

#include <string.h>

#include "mpi/functions.h"

static void set(struct import_table *table, size_t index, uint32_t position)
{
    while (table->count <= index)
        (void)VEC_PUSH(*table);
    table->at[index] = position;
}

static uint32_t get(const struct import_table *table, uint32_t index)
{
    return index < table->count ? table->at[index] : 0;
}

static void fill_text(char **text, const char *known)
{
    if (!*text && known)
        *text = alloc_string(known);
}

/* One host may know members that another could not read. */
static uint32_t import_comm(struct job *job, const struct job_comm *comm)
{
    size_t known = job->comms.count;
    uint32_t position = job_intern_comm(job, comm);
    struct job_comm *joined = &job->comms.at[position];

    if (position >= known || !comm->members || !comm->key)
        return position;
    if (!joined->members) {
        joined->members = alloc_copy(comm->members, (size_t)comm->size * sizeof *comm->members);
        joined->first_size = comm->first_size;
    }
    for (int32_t i = 0; i < comm->size && joined->size == comm->size; i++)
        if (joined->members[i] < 0)
            joined->members[i] = comm->members[i];
    return position;
}

/* One host may have the debug information that another lacks. */
static uint32_t import_site(const struct import *import, struct job *job, const struct job_site *site)
{
    uint32_t position = job_intern_site(job, get(&import->modules, site->module), site->offset);
    struct job_site *joined = &job->sites.at[position];

    if (!joined->symbol)
        joined->symbol_offset = site->symbol_offset;
    if (!joined->file)
        joined->line = site->line;
    fill_text(&joined->symbol, site->symbol);
    fill_text(&joined->file, site->file);
    return position;
}

static uint32_t import_host(struct job *job, const struct job_host *host)
{
    uint32_t position = job_intern_host(job, host->name);
    struct job_host *joined = &job->hosts.at[position];

    joined->clock_error_ns = host->clock_error_ns;
    return position;
}

/* An entry that was lost with its chunk stays none. */
#define IMPORT(table, entry, position)                                                                       \
    for (size_t i = 1; i < part->table.count; i++) {                                                         \
        const __typeof__(*part->table.at) *(entry) = &part->table.at[i];                                     \
        set(&import->table, i, (entry)->revision ? (position) : 0);                                          \
    }

static void import_indexed(struct import *import, struct job *job, const struct job *part)
{
    IMPORT(hosts, host, import_host(job, host));
    IMPORT(threads, thread, job_intern_thread(job, thread->rank, thread->tid, thread->name));
    IMPORT(comms, comm, import_comm(job, comm));
    IMPORT(modules, module, job_intern_module(job, module->path, module->build_id));
    IMPORT(sites, site, import_site(import, job, site));
    IMPORT(stacks, stack,
           job_intern_stack(job, get(&import->sites, stack->site), get(&import->stacks, stack->caller)));
    IMPORT(names, name, job_intern_name(job, name->text));
}

/* Positions of pairs and totals are kept from 1, so that 0 is one that has none yet. */
#define PLACE(table, index)                                                                                  \
    (get(&import->table, index)                                                                              \
         ? (void)0                                                                                           \
         : ((void)VEC_PUSH(job->table), set(&import->table, index, (uint32_t)job->table.count)),             \
     &job->table.at[get(&import->table, index) - 1])

static void import_ranks(struct import *import, struct job *job, const struct job *part)
{
    struct map taken = {0};

    if (part->ranks.count)
        job_rank(job, (int32_t)part->ranks.count - 1);
    VEC_EACH (rank, import->ranks) {
        if ((size_t)*rank >= part->ranks.count || !part->ranks.at[*rank].traced)
            continue;
        job->ranks.at[*rank] = part->ranks.at[*rank];
        job->ranks.at[*rank].host = get(&import->hosts, part->ranks.at[*rank].host);
        map_put(&taken, (uint64_t)*rank, 1);
    }
    for (size_t i = 0; part->hosts.count > 2 && i < part->ranks.count; i++)
        if (!job->ranks.at[i].host)
            job->ranks.at[i].host = get(&import->hosts, part->ranks.at[i].host);
    for (uint32_t i = 0; i < part->pairs.count; i++) {
        const struct job_pair *pair = &part->pairs.at[i];
        int32_t counter = pair->at_sender ? pair->src : pair->dst;
        if (pair->count && (map_get(&taken, (uint64_t)counter) || !part->ranks.at[counter].traced))
            *PLACE(pairs, i) = *pair;
    }
    for (uint32_t i = 0; i < part->totals.count; i++)
        if (part->totals.at[i].revision && map_get(&taken, (uint64_t)part->totals.at[i].rank))
            *PLACE(totals, i) = part->totals.at[i];
    map_free(&taken);
}

void import_tables(struct import *import, struct job *job, const struct job *part)
{
    fill_text(&job->key, part->key);
    fill_text(&job->name, part->name);
    fill_text(&job->library, part->library);
    job->world_size = part->world_size > job->world_size ? part->world_size : job->world_size;
    job->flags |= part->flags & ~(unsigned)JOB_COMPLETE;
    import->origin_ns = part->origin_ns;
    import_indexed(import, job, part);
    import_ranks(import, job, part);
}

void import_correct_times(const struct import *import, struct job *job, const struct clock_map *clock)
{
    VEC_EACH (number, import->ranks) {
        struct job_rank *rank = &job->ranks.at[*number];
        rank->begin_ns = rank->traced ? clock_map_apply(clock, rank->begin_ns) : 0;
        rank->end_ns = rank->end_ns ? clock_map_apply(clock, rank->end_ns) : 0;
    }
    VEC_EACH (position, import->pairs) {
        if (!*position)
            continue;
        struct job_pair *pair = &job->pairs.at[*position - 1];
        pair->first_ns = clock_map_apply(clock, pair->first_ns);
        pair->last_ns = clock_map_apply(clock, pair->last_ns);
    }
}

static void resolve_peer(const struct job_comm *comm, int32_t rank, int32_t *world_rank)
{
    if (*world_rank < 0 && rank >= 0 && rank < comm->size)
        *world_rank = comm->members[rank];
}

void import_event(const struct import *import, const struct job *job, struct mpitrace_event *event)
{
    event->thread = get(&import->threads, event->thread);
    event->comm = get(&import->comms, event->comm);
    event->site = get(&import->sites, event->site);
    event->stack = get(&import->stacks, event->stack);
    if (event->kind != MPITRACE_GAP)
        event->name = get(&import->names, event->name);

    const struct job_comm *comm = &job->comms.at[event->comm];
    if (!(event->flags & MPITRACE_UNRESOLVED) || !comm->members || comm->first_size != comm->size)
        return;
    resolve_peer(comm, event->src, &event->gsrc);
    resolve_peer(comm, event->dst, &event->gdst);
    if ((event->role == MPITRACE_SEND || event->role == MPITRACE_RECV) &&
        (event->src | event->dst | event->gsrc | event->gdst | event->tag | event->send.bytes |
         event->recv.bytes) >= 0)
        event->flags &= ~(uint32_t)MPITRACE_UNRESOLVED;
}

void import_free(struct import *import)
{
    void *owned[] = {import->hosts.at,  import->threads.at, import->comms.at, import->modules.at,
                     import->sites.at,  import->stacks.at,  import->names.at, import->pairs.at,
                     import->totals.at, import->ranks.at};

    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
}
