#include "tests/unit/cluster.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "mpi/functions.h"
#include "store/writer.h"

#define START_NS (5000 * NS_PER_S)
#define WALL_OFFSET_NS (1700000000 * NS_PER_S)
#define JITTER_NS 30000
#define CALL_NS 400

static int64_t noise(uint64_t a, uint64_t b, int64_t limit)
{
    return limit ? (int64_t)(map_mix(map_mix(a, b), 7) % (uint64_t)limit) : 0;
}

int cluster_host_of(const struct cluster *cluster, int rank)
{
    return rank % cluster->hosts;
}

/* Steps differ in length, as real ones do. */
static int64_t step_start_ns(const struct cluster *cluster, int step)
{
    return START_NS + step * cluster->step_ns + noise(1, (uint64_t)step, cluster->step_ns / 4);
}

int64_t cluster_step_ns(const struct cluster *cluster, int rank, int step)
{
    return step_start_ns(cluster, step) + noise((uint64_t)rank + 2, (uint64_t)step, JITTER_NS);
}

static int64_t boot_offset_ns(int host)
{
    return host ? noise(3, (uint64_t)host, 90000 * NS_PER_S) : 0;
}

static int64_t on_clock(const struct cluster *cluster, int host, int64_t true_ns)
{
    int64_t run_ns = true_ns - START_NS, half_ns = cluster->steps * cluster->step_ns / 2;
    double drift = !host ? 0 : host % 2 ? cluster->drift : -cluster->drift;

    if (cluster->wandering && run_ns > half_ns)
        run_ns = 2 * half_ns - run_ns;
    return true_ns + boot_offset_ns(host) + (int64_t)(drift * (double)run_ns);
}

struct job *cluster_job(const struct cluster *cluster, int host)
{
    int32_t size = cluster->hosts * cluster->ranks_per_host;
    int64_t wrong_ns =
        host ? (host % 2 ? 1 : -1) * (cluster->skew_ns - noise(4, (uint64_t)host, cluster->skew_ns / 2)) : 0;
    struct job *job = job_new();
    struct job_comm world = {.key = 77, .name = "MPI_COMM_WORLD", .size = size, .first_size = size};
    char name[32];

    job->key = alloc_string(cluster->key ? cluster->key : "simulated");
    job->name = alloc_string("ring");
    job->library = alloc_string("simulated MPI");
    job->world_size = size;
    job->origin_ns = on_clock(cluster, host, START_NS);
    job->origin_unix_ns = START_NS + WALL_OFFSET_NS + wrong_ns;
    snprintf(name, sizeof name, "node%d", host);
    uint32_t at = job_intern_host(job, name);
    *VEC_PUSH(job->hosts.at[at].clock) = (struct job_clock_pair){job->origin_ns, job->origin_unix_ns};
    world.members = alloc_zeroed((size_t)size, sizeof *world.members);
    for (int32_t rank = 0; rank < size; rank++)
        world.members[rank] = rank;
    job_intern_comm(job, &world);
    free(world.members);
    for (int32_t rank = host; rank < size; rank += cluster->hosts)
        *job_rank(job, rank) = (struct job_rank){.revision = ++job->revision,
                                                 .traced = true,
                                                 .late = cluster->late,
                                                 .host = at,
                                                 .pid = 1000 + rank,
                                                 .begin_ns = job->origin_ns};
    return job;
}

struct run {
    const struct cluster *cluster;
    struct job *job;
    struct sink *sink;
    int host;
    uint32_t sites[FN_LIMIT];
};

/* Takes true times. */
static void emit(struct run *run, struct mpitrace_event event)
{
    if (!run->sites[event.function]) {
        uint32_t site = job_intern_site(run->job, job_intern_module(run->job, "/opt/ring", "c0ffee"),
                                        0x1000 + event.function);
        struct job_site *entry = &run->job->sites.at[site];
        entry->symbol = alloc_string("exchange");
        entry->file = alloc_string("ring.c");
        entry->line = event.function;
        run->sites[event.function] = site;
    }
    event.site = run->sites[event.function];
    event.enter_ns = on_clock(run->cluster, run->host, event.enter_ns);
    event.exit_ns = on_clock(run->cluster, run->host, event.exit_ns);
    event.done_ns = event.done_ns ? on_clock(run->cluster, run->host, event.done_ns) : 0;
    run->sink->event(run->sink, &event);
}

static struct mpitrace_event call(struct run *run, int rank, int step, uint16_t function, int64_t enter_ns)
{
    return (struct mpitrace_event){.kind = MPITRACE_CALL,
                                   .function = function,
                                   .operation = function,
                                   .rank = rank,
                                   .comm = 1,
                                   .id = run->job->ranks.at[rank].counts[COUNT_CALLS]++,
                                   .enter_ns = enter_ns,
                                   .exit_ns = enter_ns + CALL_NS,
                                   .handle = 0x44000000,
                                   .tag = -1,
                                   .src = -1,
                                   .dst = -1,
                                   .gsrc = -1,
                                   .gdst = -1,
                                   .value = step};
}

static struct mpitrace_event message(struct mpitrace_event event, int tag, int src, int dst)
{
    event.role = event.function == FN_Send ? MPITRACE_SEND : MPITRACE_RECV;
    *(event.function == FN_Send ? &event.send : &event.recv) =
        (struct mpitrace_amount){CLUSTER_BYTES / 8, 8, CLUSTER_BYTES};
    event.tag = tag;
    event.src = event.gsrc = src;
    event.dst = event.gdst = dst;
    return event;
}

static void exchange(struct run *run, int rank, int step)
{
    int size = run->job->world_size, ways = run->cluster->one_way ? 1 : 2;
    int peers[2] = {(rank + size - 1) % size, (rank + 1) % size};
    int64_t begin_ns = cluster_step_ns(run->cluster, rank, step), end_ns = begin_ns + 5 * CALL_NS;
    struct mpitrace_event receives[2];

    for (int way = 0; way < ways; way++) {
        int64_t arrival_ns = cluster_step_ns(run->cluster, peers[way], step) + (2 + way) * CALL_NS +
                             CLUSTER_LATENCY_NS +
                             noise((uint64_t)rank << 1 | (unsigned)way, ~(uint64_t)step, CLUSTER_LATENCY_NS);
        end_ns = arrival_ns > end_ns ? arrival_ns : end_ns;
        receives[way] =
            message(call(run, rank, step, FN_Irecv, begin_ns + way * CALL_NS), way, peers[way], rank);
        receives[way].flags = MPITRACE_PENDING;
        emit(run, receives[way]);
    }
    for (int way = 0; way < ways; way++)
        emit(run,
             message(call(run, rank, step, FN_Send, begin_ns + (2 + way) * CALL_NS), way, rank, peers[!way]));
    struct mpitrace_event wait = call(run, rank, step, FN_Waitall, begin_ns + 4 * CALL_NS);
    wait.exit_ns = end_ns;
    wait.send.count = ways;
    wait.handle = wait.comm = 0;
    for (int way = 0; way < ways; way++) {
        receives[way].kind = MPITRACE_DONE;
        receives[way].flags = 0;
        receives[way].done_ns = end_ns;
        receives[way].done_id = wait.id;
        emit(run, receives[way]);
    }
    emit(run, wait);
}

static void allreduce(struct run *run, int rank, int step)
{
    int64_t begin_ns = step_start_ns(run->cluster, step) + 2 * JITTER_NS;
    struct mpitrace_event event =
        call(run, rank, step, FN_Allreduce, begin_ns + noise(~(uint64_t)rank, (uint64_t)step, JITTER_NS));

    event.exit_ns = begin_ns + JITTER_NS + CLUSTER_LATENCY_NS +
                    noise((uint64_t)step << 32, (uint64_t)rank, CLUSTER_LATENCY_NS);
    event.role = MPITRACE_COLLECTIVE;
    event.send = event.recv = (struct mpitrace_amount){1, 8, 8};
    emit(run, event);
}

void cluster_run(const struct cluster *cluster, int host, struct job *job, struct sink *sink)
{
    struct run run = {cluster, job, sink, host, {0}};
    int first = cluster->late ? 3 + 5 * (host % 4) : 0,
        end = cluster->steps - (cluster->detached ? 2 + 3 * (host % 3) : 0);

    for (int step = first; step < end; step++) {
        for (int rank = host; rank < job->world_size; rank += cluster->hosts) {
            if (!cluster->no_messages)
                exchange(&run, rank, step);
            if (!cluster->no_allreduce)
                allreduce(&run, rank, step);
        }
        if (sink->tick)
            sink->tick(sink, on_clock(cluster, host, step_start_ns(cluster, step + 1)));
    }
    for (int rank = host; rank < job->world_size; rank += cluster->hosts) {
        job->ranks.at[rank].end = cluster->detached ? RANK_DETACHED : RANK_FINALIZED;
        job->ranks.at[rank].end_ns = on_clock(cluster, host, step_start_ns(cluster, end));
        job_touch(job, &job->ranks.at[rank].revision);
    }
}

char *cluster_record(const struct cluster *cluster, int host, const char *folder)
{
    char *path = alloc_printf("%s/node%d.mpitrace", folder, host);
    struct job *job = cluster_job(cluster, host);
    struct sink *writer =
        writer_open(job, output_to_fd(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644)));

    cluster_run(cluster, host, job, writer);
    if (writer->close(writer)) {
        fprintf(stderr, "cannot write %s\n", path);
        exit(1);
    }
    job_free(job);
    return path;
}
