/* The text report's tables on what happened between MPI calls. */
#include "analysis/counters.h"
#include "analysis/tables.h"
#include "report/print.h"

#define LEAST_BRANCH 0.02
#define DEEPEST_INDENT 40
#define CALLERS 2

LARGEST_FIRST(by_inclusive, struct symbol_result, inclusive, site)

static void print_symbols(const struct sheet *sheet, bool inclusive)
{
    size_t count = sheet->results->symbols.count;
    struct symbol_result *symbols = alloc_copy(sheet->results->symbols.at, count * sizeof *symbols);
    double all = (double)sheet->results->tree.at->inclusive;
    struct table table = table_new(inclusive ? "CPU samples by symbol, with what it calls"
                                             : "CPU samples by symbol, in the symbol itself",
                                   "Samples|Itself|With callees|<Symbol", sheet->rows);

    if (inclusive)
        qsort(symbols, count, sizeof *symbols, by_inclusive);
    for (const struct symbol_result *symbol = symbols; symbol < symbols + count; symbol++) {
        if ((!inclusive && !symbol->exclusive) || !table_room(&table))
            continue;
        table_count(&table, inclusive ? symbol->inclusive : symbol->exclusive);
        table_share(&table, (double)symbol->exclusive, all);
        table_share(&table, (double)symbol->inclusive, all);
        table_text(&table, name_of_symbol(sheet->job, symbol->site).text);
    }
    table_print(&table, sheet->out);
    free(symbols);
}

static void print_tree(const struct sheet *sheet)
{
    const struct sample_node *tree = sheet->results->tree.at;
    double all = (double)tree->inclusive, least = sheet->rows ? LEAST_BRANCH * all : 0;
    struct table table = table_new(sheet->rows ? "Hot paths (2% of the samples and more)" : "Hot paths",
                                   "With callees|Itself|<Symbol", 0);
    int depth = 0;

    for (uint32_t at = tree->child; at;) {
        bool hot = (double)tree[at].inclusive >= least;
        if (hot) {
            table_share(&table, (double)tree[at].inclusive, all);
            table_share(&table, tree[at].exclusive ? (double)tree[at].exclusive : -1, all);
            table_cell(&table, "%*s%s", MIN(depth, DEEPEST_INDENT), "",
                       name_of_symbol(sheet->job, tree[at].site).text);
        }
        uint32_t next = hot ? tree[at].child : 0;
        for (depth++; !next && at; at = tree[at].parent, depth--)
            next = tree[at].sibling;
        at = next;
    }
    table_print(&table, sheet->out);
}

static void add_stack(struct table *table, const struct job *job, uint32_t stack)
{
    char text[1024];
    int used = snprintf(text, sizeof text, "%.400s", name_of_site(job, job->stacks.at[stack].site).text);

    for (int i = 0; i < CALLERS && (stack = job->stacks.at[stack].caller); i++)
        used += snprintf(text + used, sizeof text - (size_t)used, " < %.200s",
                         name_of_symbol(job, job->stacks.at[stack].site).text);
    table_text(table, text);
}

enum span_kind {
    ZONES,
    FRAMES,
    LOCKS
};

static void print_spans(const struct sheet *sheet, enum span_kind kind, const struct span_result *spans,
                        size_t count)
{
    static const char *const titles[] = {"Zones", "Iterations", "Waits for mutexes"};
    struct table table =
        table_new(titles[kind],
                  kind == LOCKS ? "Count|Total|Mean|Shortest|Longest|Number|On rank|At|<Where"
                                : "Count|Total|Mean|Shortest|Longest|Number|On rank|At|<Function",
                  kind == LOCKS ? sheet->rows : 2 * sheet->rows);

    for (const struct span_result *span = spans; count && span < spans + count; span++) {
        if (!table_room(&table))
            continue;
        table_count(&table, span->count);
        if (span->timed) {
            table_time(&table, (double)span->time_ns);
            table_time(&table, (double)span->time_ns / (double)span->timed);
            table_time(&table, (double)span->min_ns);
            table_time(&table, (double)moment_length(span->longest));
            table_text(&table, kind == FRAMES ? COUNT(span->longest_index) : NULL);
            table_cell(&table, "%d", span->longest.rank);
            table_cell(&table, "%.3f s", (double)(span->longest.begin_ns - sheet->job->origin_ns) / 1e9);
        }
        while (table.cells.count % table.columns != table.columns - 1)
            table_none(&table);
        if (kind == LOCKS)
            add_stack(&table, sheet->job, span->key);
        else
            table_text(&table, name_of_text(sheet->job, span->key));
    }
    table_print(&table, sheet->out);
}

static void print_allocs(const struct sheet *sheet)
{
    struct table table = table_new("Allocations, of all ranks together",
                                   "Count|Bytes|Most live|Live at the end|<Where", sheet->rows);

    VEC_EACH (entry, sheet->results->allocs) {
        if (!entry->count || !table_room(&table))
            continue;
        table_count(&table, entry->count);
        table_bytes(&table, (double)entry->bytes);
        table_bytes(&table, (double)entry->peak_bytes);
        table_bytes(&table, (double)entry->live_bytes);
        add_stack(&table, sheet->job, entry->stack);
    }
    table_print(&table, sheet->out);
}

static void print_counters(const struct sheet *sheet)
{
    struct table table = table_new("Counters of each rank", "<Counter|Least|Most|On rank", sheet->rows);

    VEC_EACH (entry, sheet->results->counters) {
        bool bytes = counter_is_bytes(sheet->job, entry->counter);
        if (!table_room(&table))
            continue;
        table_text(&table, counter_name(sheet->job, entry->counter));
        table_text(&table, bytes ? BYTES(MAX(entry->min, 0)) : COUNT((uint64_t)MAX(entry->min, 0)));
        table_text(&table, bytes ? BYTES(MAX(entry->max, 0)) : COUNT((uint64_t)MAX(entry->max, 0)));
        table_cell(&table, "%d", entry->max_rank);
    }
    table_print(&table, sheet->out);
}

static void print_marks(const struct sheet *sheet)
{
    struct table table = table_new("Marks (MPI_Pcontrol)", "Level|Calls|First|Last", sheet->rows);

    VEC_EACH (mark, sheet->results->marks) {
        if (!table_room(&table))
            continue;
        table_cell(&table, "%lld", (long long)mark->level);
        table_count(&table, mark->count);
        table_cell(&table, "%.6f s", (double)(mark->first_ns - sheet->job->origin_ns) / 1e9);
        table_cell(&table, "%.6f s", (double)(mark->last_ns - sheet->job->origin_ns) / 1e9);
    }
    table_print(&table, sheet->out);
}

static void print_threads(const struct sheet *sheet)
{
    const struct results *results = sheet->results;
    struct table table =
        table_new("Threads of ranks that have several", "Rank|Id|Calls|MPI|Samples|<Name", sheet->rows);

    VEC_EACH (entry, results->threads) {
        const struct job_thread *thread = &sheet->job->threads.at[entry->thread];
        if (!table_room(&table))
            continue;
        table_cell(&table, "%d", thread->rank);
        table_cell(&table, "%d", thread->tid);
        table_count(&table, entry->calls);
        table_time(&table, results->has_times ? (double)entry->mpi_ns : -1);
        table_text(&table, results->tree.count ? COUNT(entry->samples) : NULL);
        table_text(&table, thread->name);
    }
    table_print(&table, sheet->out);
}

void print_between_calls(const struct sheet *sheet)
{
    const struct results *results = sheet->results;

    if (results->tree.count) {
        print_symbols(sheet, false);
        print_symbols(sheet, true);
        print_tree(sheet);
    }
    print_spans(sheet, ZONES, results->zones.at, results->zones.count);
    print_spans(sheet, FRAMES, results->frames.at, results->frames.count);
    print_spans(sheet, LOCKS, results->locks.at, results->locks.count);
    print_allocs(sheet);
    print_threads(sheet);
    print_marks(sheet);
    print_counters(sheet);
}
