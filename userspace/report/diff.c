#include "report/diff.h"

#include "analysis/tables.h"
#include "report/table.h"
#include "report/values.h"
#include "report/words.h"

#define SAME_SHARE 0.02 /* of the run time: less is not called a change */
#define UNKNOWN (-1.0)

/* One thing in both runs. Each array holds its value before and after. */
struct change {
    char *name;
    double ns[2];
    uint64_t count[2], bytes[2];
};

struct changes {
    const char *key, *title, *subject;
    const char *count_name; /* NULL without counts */
    bool has_bytes, has_times[2];
    VEC(struct change) list;
    struct map places;
};

enum {
    OVERALL,
    FUNCTIONS,
    SITES,
    CULPRITS,
    RANKS,
    ZONES,
    PAIRS,
    TABLES
};

struct diff {
    const struct results *runs[2];
    struct changes tables[TABLES];
    struct findings findings;
};

static void add(struct changes *changes, int side, const char *name, double ns, uint64_t count,
                uint64_t bytes)
{
    uint64_t hash = 0;

    for (const char *at = name; *at; at++)
        hash = map_mix(hash, (unsigned char)*at);
    struct change *change = TABLE_ENTRY(changes->list, changes->places, hash);
    change->name = change->name ? change->name : alloc_string(name);
    change->ns[side] += ns;
    change->count[side] += count;
    change->bytes[side] += bytes;
}

static double per_rank(const struct results *results, sum_ns ns, bool known)
{
    return known ? (double)ns / (double)MAX(results->ranks.count, 1) : UNKNOWN;
}

/* Lines move when code is edited, so a site is its function's calls within one symbol. */
static void add_run(struct changes *tables, int side, const struct results *run)
{
    const struct job *job = run->job;
    char name[600];

    add(&tables[OVERALL], side, "run",
        run->end_ns > run->begin_ns ? (double)(run->end_ns - run->begin_ns) : UNKNOWN, 0, 0);
    add(&tables[OVERALL], side, "application",
        per_rank(run, run->all.app_ns, run->has_times && !run->all.unsplit), 0, 0);
    add(&tables[OVERALL], side, "MPI", per_rank(run, run->all.mpi_ns, run->has_times && !run->all.unsplit), 0,
        0);
    add(&tables[OVERALL], side, "waiting", per_rank(run, run->all.wait_ns, run->has_waits), 0, 0);
    add(&tables[OVERALL], side, "unseen", per_rank(run, run->all.unseen_ns, run->has_times), 0, 0);
    VEC_EACH (entry, run->functions)
        add(&tables[FUNCTIONS], side, function_get(entry->function)->name,
            per_rank(run, entry->stats.time_ns, true), entry->stats.calls, entry->stats.bytes);
    VEC_EACH (entry, run->sites) {
        snprintf(name, sizeof name, "%s in %s", function_get(entry->function)->name,
                 name_of_symbol(job, entry->site).text);
        add(&tables[SITES], side, name, per_rank(run, entry->stats.time_ns, true), entry->stats.calls,
            entry->stats.bytes);
    }
    VEC_EACH (entry, run->culprits) {
        snprintf(name, sizeof name, "%d", entry->rank);
        add(&tables[CULPRITS], side, name, per_rank(run, entry->caused_ns, true), 0, 0);
    }
    VEC_EACH (entry, run->ranks) {
        snprintf(name, sizeof name, "%d", entry->rank);
        add(&tables[RANKS], side, name, entry->unsplit ? UNKNOWN : (double)entry->app_ns, 0, 0);
    }
    VEC_EACH (entry, run->zones)
        add(&tables[ZONES], side, name_of_text(job, entry->key), per_rank(run, entry->time_ns, true),
            entry->count, 0);
    VEC_EACH (entry, run->pairs) {
        snprintf(name, sizeof name, "%d to %d", entry->traffic.src, entry->traffic.dst);
        add(&tables[PAIRS], side, name, 0, entry->traffic.count, entry->traffic.bytes);
    }
    for (int table = OVERALL; table < PAIRS; table++)
        tables[table].has_times[side] =
            table == OVERALL || (table == CULPRITS ? run->has_waits : run->has_times);
}

static double distance(double a, double b)
{
    return a > b ? a - b : b - a;
}

static int change_order(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    int order = ORDER(distance(b->ns[0], b->ns[1]), distance(a->ns[0], a->ns[1]));

    order = order ? order
                  : ORDER(distance((double)b->bytes[0], (double)b->bytes[1]),
                          distance((double)a->bytes[0], (double)a->bytes[1]));
    return order ? order : strverscmp(a->name, b->name);
}

static void describe_change(struct diff *diff, const char *what, const struct change *change, double run_ns)
{
    double ns = change->ns[1] - change->ns[0];

    if (change->ns[0] >= 0 && change->ns[1] >= 0 && distance(ns, 0) >= SAME_SHARE * run_ns && ns != 0)
        findings_add(&diff->findings, "change", (struct moment){0}, "%s %s from %s to %s per rank.",
                     what ? what : change->name, ns > 0 ? "rose" : "fell", TIME(change->ns[0]),
                     TIME(change->ns[1]));
}

static void describe_causes(struct diff *diff)
{
    static const char *const sides[] = {"Before", "After"};

    for (int side = 0; side < 2; side++) {
        struct findings own;
        findings_make(&own, diff->runs[side]);
        if (own.list.count)
            findings_add(&diff->findings, own.list.at->kind, (struct moment){0}, "%s: %s", sides[side],
                         own.list.at->text);
        VEC_EACH (note, own.notes)
            findings_add(&diff->findings, "note", (struct moment){0}, "%s: %s", sides[side], note->text);
        findings_free(&own);
    }
}

static void describe(struct diff *diff)
{
    const struct change *overall = diff->tables[OVERALL].list.at;
    const struct changes *calls = &diff->tables[diff->tables[SITES].list.count ? SITES : FUNCTIONS];
    double before = overall[0].ns[0], after = overall[0].ns[1];
    struct findings *findings = &diff->findings;
    struct moment nowhere = {0};

    if (before <= 0 || after <= 0)
        findings_add(findings, "run", nowhere,
                     "Run times are not known for both runs; the traffic is compared.");
    else if (distance(before, after) < SAME_SHARE * before)
        findings_add(findings, "run", nowhere, "The run time is about the same: %s, then %s.", TIME(before),
                     TIME(after));
    else
        findings_add(findings, "run", nowhere, "The second run is %s: %s against %s (%+.0f%%).",
                     after > before ? "slower" : "faster", TIME(after), TIME(before),
                     100 * (after - before) / before);
    if (diff->runs[0]->ranks.count != diff->runs[1]->ranks.count)
        findings_add(findings, "ranks", nowhere, "The first run has %s, the second %s.",
                     words_count(diff->runs[0]->ranks.count, "rank").text, COUNT(diff->runs[1]->ranks.count));
    describe_change(diff, "Application time", &overall[1], before);
    describe_change(diff, "Waiting", &overall[3], before);
    if (calls->list.count && calls->has_times[0] && calls->has_times[1])
        describe_change(diff, NULL, calls->list.at, before);
    describe_causes(diff);
}

static void empty(struct changes *changes)
{
    VEC_EACH (change, changes->list)
        free(change->name);
    VEC_FREE(changes->list);
    map_free(&changes->places);
}

static void diff_make(struct diff *diff, const struct results *before, const struct results *after)
{
    *diff = (struct diff){
        .runs = {before, after},
        .tables = {
            [OVERALL] = {.key = "overall", .title = "Overall, per rank", .subject = "Time"},
            [FUNCTIONS] = {.key = "functions",
                           .title = "Functions: time per rank, largest change first",
                           .subject = "Function",
                           .count_name = "Calls",
                           .has_bytes = true},
            [SITES] = {.key = "sites",
                       .title = "Call sites: time per rank",
                       .subject = "Site",
                       .count_name = "Calls",
                       .has_bytes = true},
            [CULPRITS] = {.key = "culprits",
                          .title = "Waiting that a rank caused, per rank of the job",
                          .subject = "Rank"},
            [RANKS] = {.key = "ranks", .title = "Application time of each rank", .subject = "Rank"},
            [ZONES] =
                {.key = "zones", .title = "Zones: time per rank", .subject = "Zone", .count_name = "Calls"},
            [PAIRS] = {.key = "pairs",
                       .title = "Traffic between ranks",
                       .subject = "Ranks",
                       .count_name = "Messages",
                       .has_bytes = true},
        }};
    add_run(diff->tables, 0, before);
    add_run(diff->tables, 1, after);
    /* What only one kind of input can tell has not changed from nothing. */
    if (!before->sites.count || !after->sites.count)
        empty(&diff->tables[SITES]);
    if (!before->zones.count || !after->zones.count)
        empty(&diff->tables[ZONES]);
    if (!before->functions.count || !after->functions.count)
        empty(&diff->tables[FUNCTIONS]);
    if (!before->has_waits || !after->has_waits)
        empty(&diff->tables[CULPRITS]);
    if (!before->has_times || !after->has_times || before->ranks.count != after->ranks.count)
        empty(&diff->tables[RANKS]);
    for (int table = FUNCTIONS; table < TABLES; table++)
        TABLE_SORT(diff->tables[table].list, change_order);
    describe(diff);
}

static void diff_free(struct diff *diff)
{
    for (int table = 0; table < TABLES; table++)
        empty(&diff->tables[table]);
    findings_free(&diff->findings);
}

static double time_of(const struct changes *changes, const struct change *change, int side)
{
    return changes->has_times[side] ? change->ns[side] : UNKNOWN;
}

static void print_changes(FILE *out, const struct changes *changes, size_t rows)
{
    char *headers = alloc_printf("Before|After|Change|%s before|after|Bytes before|after|<%s",
                                 changes->count_name ? changes->count_name : "Count", changes->subject);
    struct table table = table_new(changes->title, headers, rows);

    VEC_EACH (change, changes->list) {
        double before = time_of(changes, change, 0), after = time_of(changes, change, 1);
        if ((before <= 0 && after <= 0 && !changes->count_name) || !table_room(&table))
            continue;
        table_time(&table, before);
        table_time(&table, after);
        if (before >= 0 && after >= 0)
            table_cell(&table, "%s%s",
                       after > before   ? "+"
                       : after < before ? "-"
                                        : "",
                       after == before ? "0" : TIME(distance(before, after)));
        else
            table_none(&table);
        for (int side = 0; side < 2; side++)
            table_text(&table, changes->count_name ? COUNT(change->count[side]) : NULL);
        for (int side = 0; side < 2; side++)
            table_bytes(&table, changes->has_bytes ? (double)change->bytes[side] : UNKNOWN);
        table_text(&table, change->name);
    }
    table_print(&table, out);
    free(headers);
}

void diff_print(FILE *out, const struct results *before, const struct results *after, size_t rows)
{
    struct diff diff;

    diff_make(&diff, before, after);
    VEC_EACH (finding, diff.findings.list)
        paragraph_print(out, "* ", finding->text);
    for (int table = 0; table < TABLES; table++)
        print_changes(out, &diff.tables[table], table == OVERALL ? 0 : rows);
    if (diff.findings.notes.count)
        fputs("\nTo keep in mind\n", out);
    VEC_EACH (note, diff.findings.notes)
        paragraph_print(out, "  - ", note->text);
    diff_free(&diff);
}

static json_t *change_json(const struct changes *changes, const struct change *change)
{
    static const char *const keys[][3] = {{"before_s", "before_count", "before_bytes"},
                                          {"after_s", "after_count", "after_bytes"}};
    json_t *object = value_object("name", value_text(change->name), NULL);

    for (int side = 0; side < 2; side++) {
        json_object_set_new(object, keys[side][0], value_real(time_of(changes, change, side) / 1e9));
        if (changes->count_name)
            json_object_set_new(object, keys[side][1], value_count(change->count[side]));
        if (changes->has_bytes)
            json_object_set_new(object, keys[side][2], value_count(change->bytes[side]));
    }
    return object;
}

json_t *diff_json(const struct results *before, const struct results *after)
{
    json_t *findings = json_array(), *notes = json_array();
    json_t *root = value_object("findings", findings, "notes", notes, NULL);
    struct diff diff;

    diff_make(&diff, before, after);
    VEC_EACH (finding, diff.findings.list)
        json_array_append_new(findings, value_object("kind", value_text(finding->kind), "text",
                                                     value_text(finding->text), NULL));
    VEC_EACH (note, diff.findings.notes)
        json_array_append_new(notes, value_text(note->text));
    for (int table = 0; table < TABLES; table++) {
        json_t *list = json_array();
        VEC_EACH (change, diff.tables[table].list)
            json_array_append_new(list, change_json(&diff.tables[table], change));
        json_object_set_new(root, diff.tables[table].key, list);
    }
    diff_free(&diff);
    return root;
}
