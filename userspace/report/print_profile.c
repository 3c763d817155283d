/* The text report's tables on functions, call sites, communicators, sizes and traffic. */
#include "analysis/tables.h"
#include "base/rank_set.h"
#include "report/print.h"

#define STATS_HEADERS "Calls|Time|Of MPI|Mean|Longest|Waiting|Bytes"
#define SIZE_GROUPS 9
#define MEMBERS_WIDTH 16

static bool has_sizes(const struct call_stats *stats)
{
    for (unsigned bin = 0; bin < JOB_SIZE_BINS; bin++)
        if (stats->sizes[bin])
            return true;
    return false;
}

static void add_stats(struct table *table, const struct results *results, const struct call_stats *stats)
{
    double ns = results->has_times ? (double)stats->time_ns : -1;

    table_count(table, stats->calls);
    table_time(table, ns);
    table_share(table, ns, (double)results->all.mpi_ns);
    table_time(table, stats->calls ? ns / (double)stats->calls : -1);
    table_time(table, results->has_times && stats->max_ns ? (double)stats->max_ns : -1);
    table_time(table, results->has_waits && stats->wait_ns ? (double)stats->wait_ns : -1);
    table_bytes(table, stats->bytes || has_sizes(stats) ? (double)stats->bytes : -1);
}

static void print_functions(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    struct table table = table_new("Functions", "<Function|" STATS_HEADERS, 2 * sheet->rows);
    struct call_stats polls = {.time_ns = results->all.poll_ns};

    VEC_EACH (rank, results->ranks)
        polls.calls += sheet->job->ranks.at[rank->rank].counts[COUNT_FAILED_POLLS];
    for (size_t i = 0; i <= results->functions.count; i++) {
        const struct function_result *entry = i < results->functions.count ? &results->functions.at[i] : NULL;
        if (polls.time_ns && (!entry || entry->stats.time_ns < polls.time_ns)) {
            table_text(&table, "(failed polls)");
            add_stats(&table, results, &polls);
            polls.time_ns = 0;
        }
        if (entry && table_room(&table)) {
            table_text(&table, function_get(entry->function)->name);
            add_stats(&table, results, &entry->stats);
        }
    }
    table_print(&table, sheet->out);
}

static void print_sites(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    struct table table = table_new("Call sites", "Calls|Time|Of MPI|Bytes|<Function|<Site", sheet->rows);

    VEC_EACH (site, results->sites) {
        double ns = results->has_times ? (double)site->stats.time_ns : -1;
        if (!table_room(&table))
            continue;
        table_count(&table, site->stats.calls);
        table_time(&table, ns);
        table_share(&table, ns, (double)results->all.mpi_ns);
        table_bytes(&table, has_sizes(&site->stats) ? (double)site->stats.bytes : -1);
        table_text(&table, function_get(site->function)->name);
        table_site(&table, sheet->job, site->site);
    }
    table_print(&table, sheet->out);
}

/* Libraries give many communicators one name. */
static void add_members(struct table *table, const struct job_comm *comm)
{
    struct rank_set members = {0};
    bool known = comm->members;

    for (int32_t i = 0; known && i < comm->size; i++)
        if ((known = comm->members[i] >= 0))
            rank_set_add(&members, comm->members[i]);
    char *list = rank_set_format(&members);
    table_cell(table, "%.*s%s", MEMBERS_WIDTH, known ? list : "-",
               known && strlen(list) > MEMBERS_WIDTH ? "..." : "");
    free(list);
    rank_set_free(&members);
}

static void print_comms(const struct sheet *sheet)
{
    struct table table = table_new("Communicators", "<Communicator|Size|<Ranks|" STATS_HEADERS, sheet->rows);

    VEC_EACH (comm, sheet->results->comms) {
        int32_t size = sheet->job->comms.at[comm->comm].size;
        if (!table_room(&table))
            continue;
        table_text(&table, name_of_comm(sheet->job, comm->comm).text);
        table_text(&table, size > 0 ? COUNT((uint64_t)size) : NULL);
        add_members(&table, &sheet->job->comms.at[comm->comm]);
        add_stats(&table, sheet->results, &comm->stats);
    }
    table_print(&table, sheet->out);
}

/* Each group spans a factor of 8; --json has every power of two. */
static void add_sizes(struct table *table, const char *name, const struct call_stats *stats)
{
    uint64_t groups[SIZE_GROUPS] = {0};

    if (!has_sizes(stats) || !table_room(table))
        return;
    for (unsigned bin = 0; bin < JOB_SIZE_BINS; bin++)
        groups[bin ? MIN(MAX((bin - 1) / 3, 1), SIZE_GROUPS - 1) : 0] += stats->sizes[bin];
    table_text(table, name);
    for (unsigned group = 0; group < SIZE_GROUPS; group++)
        table_text(table, groups[group] ? COUNT(groups[group]) : NULL);
}

#define SIZE_HEADERS                                                                                         \
    "|Empty|Under 64 B|Under 512 B|Under 4 KiB|Under 32 KiB|Under 256 KiB|Under 2 MiB|Under 16 MiB|Larger"

static void print_sizes(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    struct table table = table_new("Messages by size", "<Function" SIZE_HEADERS, sheet->rows);

    VEC_EACH (entry, results->functions)
        add_sizes(&table, function_get(entry->function)->name, &entry->stats);
    table_print(&table, sheet->out);
    if (results->comms.count < 2)
        return;
    table = table_new("Messages by size and communicator", "<Communicator" SIZE_HEADERS, sheet->rows);
    VEC_EACH (comm, results->comms)
        add_sizes(&table, name_of_comm(sheet->job, comm->comm).text, &comm->stats);
    table_print(&table, sheet->out);
}

void print_profile(const struct sheet *sheet)
{
    print_functions(sheet);
    print_sites(sheet);
    print_comms(sheet);
    print_sizes(sheet);
}

static int by_bytes(const void *left, const void *right)
{
    const struct job_pair *a = left, *b = right;

    return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes)
           : a->src != b->src   ? ORDER(a->src, b->src)
                                : ORDER(a->dst, b->dst);
}

static void print_pairs(const struct sheet *sheet)
{
    size_t count = sheet->results->pairs.count;
    struct pair_result *pairs = alloc_copy(sheet->results->pairs.at, count * sizeof *pairs);
    struct table table = table_new(
        sheet->results->has_waits ? "Traffic between ranks (latency and bandwidth with waiting taken out)"
                                  : "Traffic between ranks",
        "From|To|Messages|Bytes|Largest|Late sender|Latency|Bandwidth", sheet->rows);

    qsort(pairs, count, sizeof *pairs, by_bytes);
    for (const struct pair_result *pair = pairs; pair < pairs + count; pair++) {
        if (!table_room(&table))
            continue;
        table_cell(&table, "%d", pair->traffic.src);
        table_cell(&table, "%d", pair->traffic.dst);
        table_count(&table, pair->traffic.count);
        table_bytes(&table, (double)pair->traffic.bytes);
        table_bytes(&table, (double)pair->traffic.max_bytes);
        table_time(&table, pair->wait_ns ? (double)pair->wait_ns : -1);
        table_time(&table, pair->latency_ns ? (double)pair->latency_ns : -1);
        if (pair->gbps > 0)
            table_cell(&table, "%.*f Gbit/s", pair->gbps < 1 ? 3 : 1, pair->gbps);
        else
            table_none(&table);
    }
    table_print(&table, sheet->out);
    free(pairs);
}

static void print_host_pairs(const struct sheet *sheet)
{
    struct table table = table_new("Traffic between hosts", "<From|<To|Messages|Bytes", sheet->rows);

    VEC_EACH (pair, sheet->results->host_pairs) {
        if (sheet->job->hosts.count <= 2 || !table_room(&table))
            continue;
        table_text(&table, pair->src ? sheet->job->hosts.at[pair->src].name : "(unknown)");
        table_text(&table, pair->dst ? sheet->job->hosts.at[pair->dst].name : "(unknown)");
        table_count(&table, pair->count);
        table_bytes(&table, (double)pair->bytes);
    }
    table_print(&table, sheet->out);
}

static void print_slow_links(const struct sheet *sheet)
{
    struct table table = table_new("Slow links", "From|To|Size|Messages|At best|Like pairs", sheet->rows);

    VEC_EACH (link, sheet->results->links) {
        if (!link->slow || !table_room(&table))
            continue;
        table_cell(&table, "%d", link->src);
        table_cell(&table, "%d", link->dst);
        table_bytes(&table, (double)link->best_bytes);
        table_count(&table, link->count);
        table_time(&table, (double)link->best_ns);
        table_time(&table, (double)link->usual_ns);
    }
    table_print(&table, sheet->out);
}

void print_traffic(const struct sheet *sheet)
{
    print_pairs(sheet);
    print_host_pairs(sheet);
    print_slow_links(sheet);
}
