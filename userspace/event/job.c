#include "event/job.h"

#include <string.h>

enum table {
    HOSTS = 1,
    THREADS,
    COMMS,
    MODULES,
    SITES,
    STACKS,
    NAMES,
    NOTES
};

struct job *job_new(void)
{
    struct job *job = alloc_zeroed(1, sizeof *job);

    VEC_PUSH(job->hosts)->clock_error_ns = -1;
    VEC_PUSH(job->threads)->rank = -1;
    (void)VEC_PUSH(job->comms);
    (void)VEC_PUSH(job->modules);
    (void)VEC_PUSH(job->sites);
    (void)VEC_PUSH(job->stacks);
    (void)VEC_PUSH(job->names);
    return job;
}

#define FREE_FIELD(table, field)                                                                             \
    for (size_t i = 0; i < job->table.count; i++)                                                            \
    free(job->table.at[i].field)

void job_free(struct job *job)
{
    if (!job)
        return;
    FREE_FIELD(hosts, name);
    FREE_FIELD(hosts, clock.at);
    FREE_FIELD(threads, name);
    FREE_FIELD(comms, name);
    FREE_FIELD(comms, members);
    FREE_FIELD(modules, path);
    FREE_FIELD(modules, build_id);
    FREE_FIELD(sites, symbol);
    FREE_FIELD(sites, file);
    FREE_FIELD(names, text);
    FREE_FIELD(notes, text);
    void *owned[] = {job->key,        job->name,     job->library,    job->ranks.at, job->hosts.at,
                     job->threads.at, job->comms.at, job->modules.at, job->sites.at, job->stacks.at,
                     job->names.at,   job->notes.at, job->pairs.at,   job->totals.at};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    map_free(&job->index);
    free(job);
}

struct job_rank *job_rank(struct job *job, int32_t rank)
{
    /* From fresh zeroes, which cost no memory until they are written: a host may hold rank 4,000,000 alone.
     */
    if (job->ranks.capacity <= (size_t)rank) {
        struct job_rank *old = job->ranks.at;
        job->ranks.capacity = 2 * ((size_t)rank + 1);
        job->ranks.at = alloc_zeroed(job->ranks.capacity, sizeof *old);
        if (old)
            memcpy(job->ranks.at, old, job->ranks.count * sizeof *old);
        free(old);
    }
    if (job->ranks.count <= (size_t)rank)
        job->ranks.count = (size_t)rank + 1;
    return &job->ranks.at[rank];
}

const char *job_host_of(const struct job *job, int32_t rank)
{
    if (rank < 0 || (size_t)rank >= job->ranks.count || job->ranks.at[rank].host >= job->hosts.count)
        return NULL;
    return job->hosts.at[job->ranks.at[rank].host].name;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = map_mix(hash, (unsigned char)*text);
    return map_mix(hash, 0);
}

static char *copy_text(const char *text)
{
    return text ? alloc_string(text) : NULL;
}

/* Identities are compared by their 64-bit hash alone: a million entries collide once in 40 million jobs. */
#define INTERN(table, hash, ...)                                                                             \
    uint64_t identity = (hash);                                                                              \
    uint64_t found = map_get(&job->index, identity);                                                         \
    if (!found) {                                                                                            \
        *VEC_PUSH(job->table) = (__typeof__(*job->table.at)){.revision = ++job->revision, __VA_ARGS__};      \
        found = job->table.count;                                                                            \
        map_put(&job->index, identity, found);                                                               \
    }

uint32_t job_intern_host(struct job *job, const char *name)
{
    INTERN(hosts, hash_text(HOSTS, name), .name = copy_text(name), .clock_error_ns = -1);
    return (uint32_t)found - 1;
}

uint32_t job_intern_thread(struct job *job, int32_t rank, int32_t tid, const char *name)
{
    INTERN(threads, map_mix(map_mix(THREADS, (uint32_t)rank), (uint32_t)tid), .rank = rank, .tid = tid);
    struct job_thread *thread = &job->threads.at[found - 1];
    if (name && (!thread->name || strcmp(thread->name, name) != 0)) {
        free(thread->name);
        thread->name = alloc_string(name);
        job_touch(job, &thread->revision);
    }
    return (uint32_t)found - 1;
}

uint32_t job_intern_comm(struct job *job, const struct job_comm *comm)
{
    INTERN(comms, hash_text(map_mix(map_mix(COMMS, comm->key), (uint32_t)comm->size), comm->name),
           .key = comm->key, .name = copy_text(comm->name), .size = comm->size,
           .first_size = comm->first_size,
           .members = comm->members ? alloc_copy(comm->members, (size_t)comm->size * sizeof(int32_t)) : NULL);
    return (uint32_t)found - 1;
}

uint32_t job_intern_module(struct job *job, const char *path, const char *build_id)
{
    INTERN(modules, hash_text(hash_text(MODULES, path), build_id), .path = copy_text(path),
           .build_id = copy_text(build_id));
    return (uint32_t)found - 1;
}

uint32_t job_intern_site(struct job *job, uint32_t module, uint64_t offset)
{
    INTERN(sites, map_mix(map_mix(SITES, module), offset), .module = module, .offset = offset);
    return (uint32_t)found - 1;
}

uint32_t job_intern_stack(struct job *job, uint32_t site, uint32_t caller)
{
    INTERN(stacks, map_mix(map_mix(STACKS, site), caller), .site = site, .caller = caller);
    return (uint32_t)found - 1;
}

uint32_t job_intern_name(struct job *job, const char *text)
{
    INTERN(names, hash_text(NAMES, text), .text = copy_text(text));
    return (uint32_t)found - 1;
}

void job_add_note(struct job *job, const char *text)
{
    INTERN(notes, hash_text(NOTES, text), .text = copy_text(text));
}
