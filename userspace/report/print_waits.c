/* The text report's tables on waiting: its kinds, its causes, its places and the critical path. */
#include "analysis/tables.h"
#include "report/print.h"

/* Rows below this share of the largest are noise, and are listed with --top 0 only. */
#define LEAST_SHARE 0.005

static bool has_room(struct table *table, int64_t ns, int64_t whole_ns)
{
    if (!table->most_rows || (double)ns >= LEAST_SHARE * (double)whole_ns)
        return table_room(table);
    table->left_out++;
    return false;
}

static void print_kinds(const struct sheet *sheet)
{
    static const char *const meanings[WAIT_KINDS] = {
        [WAIT_LATE_SENDER] = "a receive waited for its send to begin",
        [WAIT_LATE_RECEIVER] = "a send waited for its receive to be posted",
        [WAIT_BARRIER] = "ranks waited for the last one to arrive",
        [WAIT_COLLECTIVE] = "ranks waited for the last one in Allreduce, Alltoall and the like",
        [WAIT_LATE_ROOT] = "a broadcast or scatter waited for its root",
        [WAIT_EARLY_REDUCE] = "the root of a reduction or gather waited for its first sender",
    };
    const struct rank_result *all = &sheet->results->all;
    struct table table = table_new("Kinds of waiting", "<Kind|Time|Of MPI|<Meaning", 0);

    for (enum wait_kind kind = WAIT_NONE + 1; kind < WAIT_KINDS; kind++) {
        if (!all->waits_ns[kind])
            continue;
        table_text(&table, wait_kind_name(kind, false));
        table_time(&table, (double)all->waits_ns[kind]);
        table_share(&table, (double)all->waits_ns[kind], (double)all->mpi_ns);
        table_text(&table, meanings[kind]);
    }
    table_print(&table, sheet->out);
}

static void print_causes(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    struct table table =
        table_new("Who caused the waiting, by arriving late at which call",
                  "Rank|Caused|Of waiting|Passed on|Held a root|<Function|<Site", sheet->rows);

    VEC_EACH (cause, results->causes) {
        if (!has_room(&table, cause->caused_ns + cause->held_ns, results->causes.at->caused_ns))
            continue;
        table_cell(&table, "%d", cause->rank);
        table_time(&table, (double)cause->caused_ns);
        table_share(&table, (double)cause->caused_ns, (double)results->all.wait_ns);
        table_time(&table, cause->passed_ns ? (double)cause->passed_ns : -1);
        table_time(&table, cause->held_ns ? (double)cause->held_ns : -1);
        table_text(&table, cause->function ? function_get(cause->function)->name : "(not traced)");
        table_site(&table, sheet->job, cause->site);
    }
    table_print(&table, sheet->out);
}

LARGEST_FIRST(by_waiting, struct site_result, stats.wait_ns, site)

static void print_places(const struct sheet *sheet)
{
    size_t count = sheet->results->sites.count;
    struct site_result *sites = alloc_copy(sheet->results->sites.at, count * sizeof *sites);
    struct table table =
        table_new("Where ranks waited", "Waiting|Longest|On rank|At|<Mostly|<Function|<Site", sheet->rows);

    qsort(sites, count, sizeof *sites, by_waiting);
    for (const struct site_result *site = sites; site < sites + count && site->stats.wait_ns; site++) {
        enum wait_kind most = WAIT_NONE;
        if (!has_room(&table, site->stats.wait_ns, sites->stats.wait_ns))
            continue;
        for (enum wait_kind kind = WAIT_NONE; kind < WAIT_KINDS; kind++)
            most = site->waits_ns[kind] > site->waits_ns[most] ? kind : most;
        table_time(&table, (double)site->stats.wait_ns);
        table_time(&table, (double)moment_length(site->worst_wait));
        table_cell(&table, "%d", site->worst_wait.rank);
        table_cell(&table, "%.3f s", (double)(site->worst_wait.begin_ns - sheet->job->origin_ns) / 1e9);
        table_text(&table, wait_kind_name(most, false));
        table_text(&table, function_get(site->function)->name);
        table_site(&table, sheet->job, site->site);
    }
    table_print(&table, sheet->out);
    free(sites);
}

static void print_path(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    /* Failed polls and unseen time have no place among the calls, so the path cannot tell them from work. */
    bool mixed = results->all.poll_ns + results->all.unseen_ns > results->all.app_ns / 20;
    struct table table = table_new(mixed ? "Critical path, on which polling and unseen time count as work"
                                         : "Critical path: only time saved here shortens the run",
                                   "Rank|Of path|Work before|Inside|<Function|<Site", sheet->rows);

    VEC_EACH (entry, results->path) {
        int64_t ns = entry->before_ns + entry->inside_ns;
        if (!has_room(&table, ns, results->path.at->before_ns + results->path.at->inside_ns))
            continue;
        table_cell(&table, "%d", entry->rank);
        table_share(&table, (double)ns, (double)results->all.critical_ns);
        table_time(&table, (double)entry->before_ns);
        table_time(&table, (double)entry->inside_ns);
        table_text(&table, entry->function ? function_get(entry->function)->name : "(end of trace)");
        table_site(&table, sheet->job, entry->site);
    }
    table_print(&table, sheet->out);
}

void print_waits(const struct sheet *sheet)
{
    if (!sheet->results->has_waits)
        return;
    print_kinds(sheet);
    print_causes(sheet);
    print_places(sheet);
    print_path(sheet);
}
