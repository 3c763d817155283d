#include "analysis/counters.h"
#include "analysis/tables.h"
#include "report/values.h"
#include "report/words.h"

/* clang-format off */
/* Sets key to an array that has the value of the last argument for each entry of the table. */
#define LIST(key, table, ...)                                                                                \
    do {                                                                                                     \
        json_t *list = json_array();                                                                         \
        VEC_EACH (entry, table)                                                                              \
            json_array_append_new(list, __VA_ARGS__);                                                        \
        json_object_set_new(root, key, list);                                                                \
    } while (0)
#define OBJECT(...) value_object(__VA_ARGS__, NULL)
#define SECONDS(ns) value_seconds(ns, true)
#define TIMED(ns) value_seconds(ns, results->has_times)
#define WAITED(ns) value_seconds(ns, results->has_waits)
#define AT(ns) SECONDS((ns) - job->origin_ns)
#define FUNCTION_NAME(id) value_text((id) ? function_get(id)->name : NULL)

static json_t *joined(json_t *object, json_t *more)
{
    json_object_update_new(object, more);
    return object;
}

static json_t *waits_by_kind(const struct results *results, const sum_ns *waits_ns)
{
    json_t *object = json_object();

    for (enum wait_kind kind = WAIT_NONE + 1; kind < WAIT_KINDS; kind++) {
        char key[32];
        snprintf(key, sizeof key, "%s_s", wait_kind_name(kind, true));
        json_object_set_new(object, key, WAITED(waits_ns[kind]));
    }
    return object;
}

static json_t *times_of(const struct results *results, const struct rank_result *rank)
{
    bool has_span = results->has_times || results->end_ns > results->begin_ns;
    bool split = results->has_times && !rank->unsplit;

    return joined(OBJECT("total_s", value_seconds(rank->total_ns, has_span && !rank->unended),
                         "mpi_s", value_seconds(rank->mpi_ns, split),
                         "app_s", value_seconds(rank->app_ns, split), "wait_s", WAITED(rank->wait_ns),
                         "calls", has_span ? value_count(rank->calls) : json_null(),
                         "unseen_s", TIMED(rank->unseen_ns), "muted_s", TIMED(rank->muted_ns),
                         "paused_s", TIMED(rank->paused_ns), "poll_s", TIMED(rank->poll_ns),
                         "other_mpi_s", TIMED(rank->other_ns), "critical_s", WAITED(rank->critical_ns)),
                  waits_by_kind(results, rank->waits_ns));
}

static json_t *stats_of(const struct results *results, json_t *object, const struct call_stats *stats)
{
    json_t *sizes = json_array();

    for (unsigned bin = 0; bin < JOB_SIZE_BINS; bin++)
        if (stats->sizes[bin])
            json_array_append_new(sizes, OBJECT("min_bytes", value_count(words_bin_bytes(bin)),
                                                "count", value_count(stats->sizes[bin])));
    return joined(object, OBJECT("calls", value_count(stats->calls), "time_s", TIMED(stats->time_ns),
                                 "bytes", value_count(stats->bytes), "wait_s", WAITED(stats->wait_ns),
                                 "max_s", value_seconds(stats->max_ns, results->has_times &&
                                                        !(results->job->flags & JOB_SUMMARY_ONLY)),
                                 "sizes", sizes));
}

static json_t *call_at(const struct job *job, json_t *object, uint16_t function, uint32_t site)
{
    return value_add_site(joined(object, OBJECT("function", FUNCTION_NAME(function))), job, site);
}

static void add_profile(json_t *root, const struct results *results, const struct job *job)
{
    LIST("ranks", results->ranks,
         joined(OBJECT("rank", json_integer(entry->rank), "host", value_text(job_host_of(job, entry->rank))),
                times_of(results, entry)));
    json_object_set_new(root, "all", times_of(results, &results->all));
    LIST("functions", results->functions,
         stats_of(results, OBJECT("name", FUNCTION_NAME(entry->function)), &entry->stats));
    LIST("sites", results->sites,
         joined(stats_of(results, call_at(job, json_object(), entry->function, entry->site), &entry->stats),
                waits_by_kind(results, entry->waits_ns)));
    LIST("communicators", results->comms,
         stats_of(results, OBJECT("name", value_text(name_of_comm(job, entry->comm).text),
                                  "size", job->comms.at[entry->comm].size > 0
                                          ? json_integer(job->comms.at[entry->comm].size) : json_null()),
                  &entry->stats));
}

static void add_traffic(json_t *root, const struct results *results, const struct job *job)
{
    LIST("pairs", results->pairs,
         OBJECT("src", json_integer(entry->traffic.src), "dst", json_integer(entry->traffic.dst),
                "count", value_count(entry->traffic.count), "bytes", value_count(entry->traffic.bytes),
                "late_sender_s", WAITED(entry->wait_ns),
                "latency_s", value_seconds(entry->latency_ns, entry->latency_ns),
                "bandwidth_gbps", value_real(entry->gbps > 0 ? entry->gbps : -1)));
    LIST("host_pairs", results->host_pairs,
         OBJECT("src", value_text(job->hosts.at[entry->src].name),
                "dst", value_text(job->hosts.at[entry->dst].name),
                "count", value_count(entry->count), "bytes", value_count(entry->bytes)));

    json_t *slow = json_array();
    VEC_EACH (link, results->links)
        if (link->slow)
            json_array_append_new(slow, OBJECT("src", json_integer(link->src), "dst", json_integer(link->dst),
                                               "bytes", value_count(link->best_bytes),
                                               "count", value_count(link->count), "best_s", SECONDS(link->best_ns),
                                               "usual_s", SECONDS(link->usual_ns)));
    json_object_set_new(root, "slow_links", slow);
}

static void add_causes(json_t *root, const struct results *results, const struct job *job)
{
    LIST("culprits", results->culprits,
         joined(call_at(job, OBJECT("rank", json_integer(entry->rank), "caused_wait_s", SECONDS(entry->caused_ns),
                                    "passed_on_s", SECONDS(entry->passed_ns), "held_root_s", SECONDS(entry->held_ns)),
                        results->causes.at[entry->cause].function, results->causes.at[entry->cause].site),
                OBJECT("doing", value_text(entry->doing ? name_of_symbol(job, entry->doing).text : NULL),
                       "doing_share", value_real(entry->doing ? entry->doing_share : -1))));
    LIST("causes", results->causes,
         call_at(job, OBJECT("rank", json_integer(entry->rank), "caused_wait_s", SECONDS(entry->caused_ns),
                             "passed_on_s", SECONDS(entry->passed_ns), "held_root_s", SECONDS(entry->held_ns)),
                 entry->function, entry->site));
    LIST("critical_path", results->path,
         call_at(job, OBJECT("rank", json_integer(entry->rank), "before_s", SECONDS(entry->before_ns),
                             "inside_s", SECONDS(entry->inside_ns)), entry->function, entry->site));
    LIST("misuse", results->misuse,
         call_at(job, OBJECT("kind", value_text(words_misuse(entry->kind, true)), "count", value_count(entry->count),
                             "rank", json_integer(entry->first.rank), "first_s", AT(entry->first.begin_ns)),
                 entry->function, entry->site));
    json_object_set_new(root, "efficiency",
                        OBJECT("load_balance", value_real(results->load_balance),
                               "communication", value_real(results->communication_efficiency),
                               "parallel", value_real(results->parallel_efficiency)));
}

static json_t *stack_of(const struct job *job, json_t *object, uint32_t stack)
{
    json_t *frames = json_array();

    value_add_site(object, job, job->stacks.at[stack].site);
    for (; stack; stack = job->stacks.at[stack].caller)
        json_array_append_new(frames, value_text(name_of_site(job, job->stacks.at[stack].site).text));
    return joined(object, OBJECT("stack", frames));
}

static json_t *span_of(const struct job *job, json_t *object, const struct span_result *span)
{
    return joined(object, OBJECT("count", value_count(span->count),
                                 "total_s", value_seconds(span->time_ns, span->timed),
                                 "mean_s", value_seconds(span->time_ns / (int64_t)MAX(span->timed, 1), span->timed),
                                 "min_s", value_seconds(span->min_ns, span->timed),
                                 "max_s", value_seconds(moment_length(span->longest), span->timed),
                                 "max_rank", span->timed ? json_integer(span->longest.rank) : json_null(),
                                 "max_at_s", value_seconds(span->longest.begin_ns - job->origin_ns, span->timed)));
}

static void add_between_calls(json_t *root, const struct results *results, const struct job *job)
{
    LIST("samples", results->symbols,
         OBJECT("symbol", value_text(name_of_symbol(job, entry->site).text),
                "exclusive", value_count(entry->exclusive), "inclusive", value_count(entry->inclusive)));
    LIST("zones", results->zones, span_of(job, OBJECT("name", value_text(name_of_text(job, entry->key))), entry));
    LIST("frames", results->frames,
         joined(span_of(job, OBJECT("name", value_text(name_of_text(job, entry->key))), entry),
                OBJECT("max_index", entry->timed ? value_count(entry->longest_index) : json_null())));
    LIST("locks", results->locks, stack_of(job, span_of(job, json_object(), entry), entry->key));
    LIST("allocs", results->allocs,
         stack_of(job, OBJECT("count", value_count(entry->count), "bytes", value_count(entry->bytes),
                              "peak_bytes", json_integer(entry->peak_bytes),
                              "live_bytes", json_integer(entry->live_bytes)), entry->stack));
    LIST("threads", results->threads,
         OBJECT("rank", json_integer(job->threads.at[entry->thread].rank),
                "tid", json_integer(job->threads.at[entry->thread].tid),
                "name", value_text(job->threads.at[entry->thread].name), "calls", value_count(entry->calls),
                "mpi_s", TIMED(entry->mpi_ns), "samples", value_count(entry->samples)));
    LIST("marks", results->marks,
         OBJECT("level", json_integer(entry->level), "count", value_count(entry->count),
                "first_s", AT(entry->first_ns), "last_s", AT(entry->last_ns)));
    LIST("counters", results->counters,
         OBJECT("name", value_text(counter_name(job, entry->counter)), "min", json_integer(entry->min),
                "max", json_integer(entry->max), "max_rank", json_integer(entry->max_rank)));
}

static json_t *matching_of(const struct match_counts *counts)
{
    return OBJECT("matched", value_count(counts->matched), "by_time", value_count(counts->by_time),
                  "filled_in", value_count(counts->filled), "collectives", value_count(counts->collectives),
                  "partial_collectives", value_count(counts->partial_collectives),
                  "unmatched_collective_calls", value_count(counts->unmatched_collective_calls),
                  "abandoned_calls", value_count(counts->abandoned));
}

json_t *report_json(const struct results *results)
{
    const struct job *job = results->job;
    const struct rank_result *all = &results->all;
    bool has_span = results->end_ns > results->begin_ns;
    struct findings findings;

    findings_make(&findings, results);
    json_t *root = OBJECT(
        "program", value_text(job->name), "library", value_text(job->library),
        "world_size", json_integer(job->world_size),
        "start_s", value_seconds(results->begin_ns - job->origin_ns, has_span),
        "run_s", value_seconds(results->end_ns - results->begin_ns, has_span),
        "seen_share", value_real(all->total_ns && !all->unended
                                 ? 1 - (double)all->unseen_ns / (double)all->total_ns : -1),
        "overview", value_text(findings.overview));
    LIST("findings", findings.list, OBJECT("kind", value_text(entry->kind), "text", value_text(entry->text)));
    LIST("notes", findings.notes, value_text(entry->text));
    findings_free(&findings);
    add_profile(root, results, job);
    add_traffic(root, results, job);
    add_causes(root, results, job);
    add_between_calls(root, results, job);
    return joined(root, OBJECT("lost_events", value_count(results->lost_events),
                               "unmatched_messages", results->has_waits ? value_count(results->matches.unmatched)
                                                                        : json_null(),
                               "matching", results->has_waits ? matching_of(&results->matches) : json_null()));
}
/* clang-format on */
