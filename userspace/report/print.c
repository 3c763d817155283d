#include "report/print.h"

#include "analysis/tables.h"
#include "base/rank_set.h"

#define RANK_ROWS_FACTOR 3

static void print_title(const struct sheet *sheet)
{
    const struct job *job = sheet->job;
    const struct filter *filter = sheet->results->filter;
    size_t ranks = MAX(job->ranks.count, (size_t)MAX(job->world_size, 0));
    char *text = NULL, *list = rank_set_format(&filter->ranks);
    size_t bytes;
    FILE *line = open_memstream(&text, &bytes);

    fprintf(line, "%s%s%s", job->name ? job->name : "", job->name ? ": " : "",
            words_count(ranks, "rank").text);
    if (job->hosts.count > 1)
        fprintf(line, " on %s",
                job->hosts.count == 2 && job->hosts.at[1].name
                    ? job->hosts.at[1].name
                    : words_count(job->hosts.count - 1, "host").text);
    if (sheet->results->end_ns > sheet->results->begin_ns)
        fprintf(line, ", %s", TIME(sheet->results->end_ns - sheet->results->begin_ns));
    if (filter->by_time)
        fprintf(line, " selected from %.6f s", (double)(filter->begin_ns - job->origin_ns) / 1e9);
    if (filter->ranks.ranges.count)
        fprintf(line, ", selected ranks %s", list);
    if (job->library)
        fprintf(line, ", %s", job->library);
    fclose(line);
    paragraph_print(sheet->out, "", text);
    free(text);
    free(list);
}

static void add_rank(struct table *table, const struct results *results, const struct rank_result *rank)
{
    bool split = results->has_times && !rank->unsplit;

    if (rank->rank < 0)
        table_text(table, "All");
    else
        table_cell(table, "%d", rank->rank);
    table_text(table, rank->rank < 0                  ? ""
                      : results->job->hosts.count > 2 ? job_host_of(results->job, rank->rank)
                                                      : NULL);
    table_count(table, rank->calls);
    table_time(table, rank->unended ? -1 : (double)rank->total_ns);
    table_time(table, split ? (double)rank->app_ns : -1);
    table_time(table, split ? (double)rank->mpi_ns : -1);
    table_share(table, split ? (double)rank->mpi_ns : -1, (double)rank->total_ns);
    table_time(table, results->all.other_ns ? (double)rank->other_ns : -1);
    table_time(table, results->all.unseen_ns ? (double)rank->unseen_ns : -1);
    table_time(table, results->has_waits ? (double)rank->wait_ns : -1);
    table_share(table, results->has_waits ? (double)rank->critical_ns : -1, (double)results->all.critical_ns);
}

LARGEST_FIRST(by_app_time, struct rank_result, app_ns, rank)

static void print_ranks(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    size_t count = results->ranks.count;
    bool all = !sheet->rows || count <= RANK_ROWS_FACTOR * sheet->rows;
    struct rank_result *ranks = alloc_copy(results->ranks.at, count * sizeof *ranks);
    struct table table =
        table_new(all ? "Ranks" : "Ranks with the most and the least application time",
                  "Rank|<Host|Calls|Total|Application|MPI|MPI %|Other MPI|Unseen|Waiting|Critical path", 0);

    if (!all)
        qsort(ranks, count, sizeof *ranks, by_app_time);
    for (size_t i = 0; i < count; i++) {
        if (all || i < (sheet->rows + 1) / 2 || i >= count - sheet->rows / 2)
            add_rank(&table, results, &ranks[i]);
        else
            table.left_out++;
    }
    add_rank(&table, results, &results->all);
    table_print(&table, sheet->out);
    free(ranks);
}

static void print_efficiency(const struct sheet *sheet)
{
    const struct results *results = sheet->results;

    if (results->load_balance < 0)
        return;
    fprintf(
        sheet->out,
        "\nEfficiency (100%% is ideal)\n"
        "  Load balance              %5.1f%%  mean application time over the largest\n"
        "  Communication efficiency  %5.1f%%  largest application time over the run time\n"
        "  Parallel efficiency       %5.1f%%  their product: the share of the cores' time spent on work\n",
        100 * results->load_balance, 100 * results->communication_efficiency,
        100 * results->parallel_efficiency);
}

static void print_misuse(const struct sheet *sheet)
{
    struct table table = table_new("Misuse", "<What|Count|First on rank|<Function|<Site", sheet->rows);

    VEC_EACH (entry, sheet->results->misuse) {
        if (!table_room(&table))
            continue;
        table_text(&table, words_misuse(entry->kind, false));
        table_count(&table, entry->count);
        table_cell(&table, "%d", entry->first.rank);
        table_text(&table, function_get(entry->function)->name);
        table_site(&table, sheet->job, entry->site);
    }
    table_print(&table, sheet->out);
}

void report_print(FILE *out, const struct results *results, size_t rows)
{
    struct sheet sheet = {out, results, results->job, rows};
    struct findings findings;

    findings_make(&findings, results);
    print_title(&sheet);
    fputc('\n', out);
    VEC_EACH (finding, findings.list)
        paragraph_print(out, "* ", finding->text);
    if (findings.list.count)
        fputc('\n', out);
    paragraph_print(out, "", findings.overview);
    if (findings.all_clear)
        fprintf(out, "%s\n", findings.all_clear);
    if (findings.notes.count)
        fputs("\nTo keep in mind\n", out);
    VEC_EACH (note, findings.notes)
        if (!rows || (size_t)(note - findings.notes.at) < 3 * rows + 20)
            paragraph_print(out, "  - ", note->text);
    findings_free(&findings);

    if (results->has_times || results->all.calls)
        print_ranks(&sheet);
    print_efficiency(&sheet);
    print_waits(&sheet);
    print_profile(&sheet);
    print_traffic(&sheet);
    print_misuse(&sheet);
    print_between_calls(&sheet);
}
