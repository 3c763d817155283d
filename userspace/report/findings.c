/* A finding must matter to the run time and stand out from noise. docs/analysis.md lists these limits. */
#include <stdarg.h>

#include "analysis/tables.h"
#include "base/clock.h"
#include "base/rank_set.h"
#include "report/words.h"

#define LEAST_NS (10 * NS_PER_MS)
#define LEAST_SHARE 0.05  /* of all ranks' time */
#define LEAST_OF_RUN 0.25 /* for a culprit that causes most of the waiting, but in few ranks */
#define CULPRIT_FACTOR 3  /* over the median of the other ranks */
#define MOST_OF_A_KIND 3
#define POOR_BALANCE 0.8
#define BUSY_SHARE 0.3
#define SLOW_FRAME_FACTOR 5

void findings_add(struct findings *findings, const char *kind, struct moment where, const char *format, ...)
{
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct finding finding = {kind, alloc_string(text), where};
    *(strcmp(kind, "note") ? VEC_PUSH(findings->list) : VEC_PUSH(findings->notes)) = finding;
}

static void append(char **text, const char *format, ...) PRINTF_LIKE(2);
static void append(char **text, const char *format, ...)
{
    char more[2048], *old = *text;
    va_list args;

    va_start(args, format);
    vsnprintf(more, sizeof more, format, args);
    va_end(args);
    *text = alloc_printf("%s%s", old ? old : "", more);
    free(old);
}

#define LAST_TEXT(findings) (&(findings)->list.at[(findings)->list.count - 1].text)

static bool matters(const struct results *results, sum_ns ns)
{
    return ns >= LEAST_NS && (double)ns >= LEAST_SHARE * (double)results->all.total_ns;
}

static const struct rank_result *rank_of(const struct results *results, int32_t rank)
{
    VEC_EACH (entry, results->ranks)
        if (entry->rank == rank)
            return entry;
    return NULL;
}

static void describe_culprit(struct findings *findings, const struct results *results,
                             const struct culprit_result *culprit)
{
    const struct job *job = results->job;
    const struct cause_result *cause = &results->causes.at[culprit->cause];
    const struct rank_result *rank = rank_of(results, culprit->rank);
    sum_ns ns = culprit->caused_ns + culprit->held_ns;
    const char *host = job->hosts.count > 2 ? job_host_of(job, culprit->rank) : NULL;

    findings_add(findings, "culprit", cause->worst, "Rank %d%s%s made the others wait %s", culprit->rank,
                 host ? " on " : "", host ? host : "", TIME(ns));
    char **text = LAST_TEXT(findings);
    if (ns <= results->all.mpi_ns && !results->all.unsplit)
        append(text, ", %s of all MPI time", words_share((double)ns, (double)results->all.mpi_ns).text);
    if (!cause->function)
        return append(text, ", by holding up ranks that passed the delay on. It was not traced itself.");
    append(text, "; it arrives late %sat %s.",
           2 * (cause->caused_ns + cause->held_ns) < ns ? "above all " : "",
           words_call(job, cause->function, cause->site).text);
    if (culprit->passed_ns > ns / 10)
        append(text, " %s of that was passed on by ranks that it had held up.", TIME(culprit->passed_ns));
    if (culprit->held_ns > ns / 10)
        append(text, " %s of that kept the root of a reduction waiting after other senders had come.",
               TIME(culprit->held_ns));
    if (culprit->doing)
        append(text, " Meanwhile it was in %s (%s of its samples).", name_of_symbol(job, culprit->doing).text,
               words_share(culprit->doing_share, 1).text);
    if (!rank || rank->unsplit)
        return;
    if (rank->poll_ns + rank->unseen_ns > rank->app_ns)
        append(text, " But it was polling or not seen for %s, so it may have been waiting itself.",
               TIME(rank->poll_ns + rank->unseen_ns));
    else if (filter_is_empty(results->filter) && rank->app_ns < moment_length(cause->worst) / 2)
        append(text, " But it spent only %s outside MPI, so what slowed it lies in its earlier MPI calls.",
               TIME(rank->app_ns));
}

struct burden {
    sum_ns ns;
    size_t culprit;
};

LARGEST_FIRST(burden_order, struct burden, ns, culprit)

static bool find_culprits(struct findings *findings, const struct results *results)
{
    VEC(struct burden) burdens = {0};
    sum_ns all_ns = 0, run_ns = results->end_ns - results->begin_ns;
    size_t traced = 0, named = 0;

    VEC_EACH (rank, results->job->ranks)
        traced += rank->traced;
    VEC_EACH (culprit, results->culprits) {
        *VEC_PUSH(burdens) =
            (struct burden){culprit->caused_ns + culprit->held_ns, (size_t)(culprit - results->culprits.at)};
        all_ns += culprit->caused_ns + culprit->held_ns;
    }
    TABLE_SORT(burdens, burden_order);
    sum_ns median_ns = traced / 2 < burdens.count ? burdens.at[traced / 2].ns : 0;
    for (; named < burdens.count && named < MOST_OF_A_KIND; named++) {
        sum_ns ns = burdens.at[named].ns;
        bool alone = ns >= LEAST_NS && (double)ns >= LEAST_OF_RUN * (double)run_ns && ns > all_ns / 2;
        if ((!matters(results, ns) && !alone) || ns / CULPRIT_FACTOR < median_ns)
            break;
        describe_culprit(findings, results, &results->culprits.at[burdens.at[named].culprit]);
    }
    VEC_FREE(burdens);
    return named;
}

static void find_imbalance(struct findings *findings, const struct results *results)
{
    const struct rank_result *most = results->ranks.at;
    struct rank_set busiest = {0};

    if (results->load_balance < 0 || results->load_balance >= POOR_BALANCE)
        return;
    VEC_EACH (rank, results->ranks)
        most = rank->app_ns > most->app_ns ? rank : most;
    sum_ns mean_ns = results->all.app_ns / (int64_t)results->ranks.count;
    if (!matters(results, (most->app_ns - mean_ns) * (int64_t)results->ranks.count) ||
        most->app_ns - mean_ns < LEAST_NS)
        return;
    VEC_EACH (rank, results->ranks)
        if (rank->app_ns >= most->app_ns - (most->app_ns - mean_ns) / 4)
            rank_set_add(&busiest, rank->rank);
    char *list = rank_set_format(&busiest);
    findings_add(findings, "imbalance", (struct moment){0},
                 "The work is uneven: ranks spend %s outside MPI on average, but up to %s on %s %.80s%s.",
                 TIME(mean_ns), TIME(most->app_ns), strpbrk(list, ",-") ? "ranks" : "rank", list,
                 strlen(list) > 80 ? "..." : "");
    free(list);
    rank_set_free(&busiest);
}

static void find_slow_links(struct findings *findings, const struct results *results)
{
    const struct link_result *worst = NULL, *previous = NULL;
    uint64_t pairs = 0;

    VEC_EACH (link, results->links) {
        if (!link->slow)
            continue;
        pairs += !previous || previous->src != link->src || previous->dst != link->dst;
        previous = link;
        worst = !worst || link->time_ns > worst->time_ns ? link : worst;
    }
    if (!worst || (double)(worst->best_ns - worst->usual_ns) * (double)worst->count <
                      MAX(LEAST_NS, 0.01 * (double)(results->end_ns - results->begin_ns)))
        return;
    const char *from = job_host_of(results->job, worst->src), *to = job_host_of(results->job, worst->dst);
    findings_add(findings, "slow_link", (struct moment){0}, "The link from rank %d to rank %d", worst->src,
                 worst->dst);
    if (from && to && from != to)
        append(LAST_TEXT(findings), " (%s to %s)", from, to);
    append(LAST_TEXT(findings),
           " is slow: with waiting taken out, %s took at best %s, against %s on like pairs.",
           BYTES(worst->best_bytes), TIME(worst->best_ns), TIME(worst->usual_ns));
    if (pairs > 1)
        append(LAST_TEXT(findings), " %s are slow in all.", words_count(pairs, "pair").text);
}

static void find_misuse(struct findings *findings, const struct results *results)
{
    static const char *const nouns[] = {"request", "message", "communicator"};
    static const char *const verbs[] = {"completed", "received", "freed"};

    /* A communicator that is left to MPI_Finalize harms nobody, unless they pile up. */
    for (enum misuse_kind kind = MISUSE_REQUEST; kind <= MISUSE_COMM; kind++) {
        const struct misuse_result *most = NULL;
        uint64_t count = 0;
        VEC_EACH (entry, results->misuse) {
            most = !most && entry->kind == kind ? entry : most;
            count += entry->kind == kind ? entry->count : 0;
        }
        if (most && (kind != MISUSE_COMM || count >= 10 * results->ranks.count))
            findings_add(findings, "misuse", most->first, "%s %s never %s; %s from %s.",
                         words_count(count, nouns[kind]).text, count == 1 ? "was" : "were", verbs[kind],
                         count == 1             ? "it comes"
                         : count == most->count ? "they come"
                                                : "the largest group comes",
                         words_call(results->job, most->function, most->site).text);
    }
}

static void find_ending(struct findings *findings, const struct results *results)
{
    struct rank_set died = {0};
    int64_t ns = moment_length(results->in_progress);

    VEC_EACH (rank, results->ranks)
        if (results->job->ranks.at[rank->rank].end == RANK_DIED)
            rank_set_add(&died, rank->rank);
    char *list = rank_set_format(&died);
    if (died.ranges.count)
        findings_add(findings, "died", (struct moment){0}, "%s %.200s ended without MPI_Finalize.",
                     strpbrk(list, ",-") ? "Ranks" : "Rank", list);
    free(list);
    rank_set_free(&died);
    if (ns >= NS_PER_S && (double)ns >= 0.1 * (double)(results->end_ns - results->begin_ns))
        findings_add(findings, "blocked", results->in_progress,
                     "When the trace ended, %s had not returned; rank %d had been in %s for %s.",
                     words_count(results->in_progress_count, "call").text, results->in_progress.rank,
                     words_call(results->job, results->in_progress_function, results->in_progress_site).text,
                     TIME(ns));
}

static void find_between_calls(struct findings *findings, const struct results *results)
{
    const struct job *job = results->job;
    sum_ns locked_ns = 0;

    VEC_EACH (frame, results->frames) {
        int64_t ns = moment_length(frame->longest);
        sum_ns others_ns = frame->timed > 1 ? (frame->time_ns - ns) / (int64_t)(frame->timed - 1) : ns;
        if (ns >= LEAST_NS && ns / SLOW_FRAME_FACTOR > others_ns &&
            (double)ns >= LEAST_SHARE * (double)(results->end_ns - results->begin_ns))
            findings_add(findings, "slow_frame", frame->longest,
                         "Iteration %s of %s took %s on rank %d, against %s on average.",
                         COUNT(frame->longest_index), name_of_text(job, frame->key), TIME(ns),
                         frame->longest.rank, TIME(others_ns));
    }
    VEC_EACH (lock, results->locks)
        locked_ns += lock->time_ns;
    if (results->locks.count && matters(results, locked_ns))
        findings_add(findings, "locks", results->locks.at[0].longest,
                     "Threads waited %s for mutexes, above all at %s.", TIME(locked_ns),
                     name_of_site(job, job->stacks.at[results->locks.at[0].key].site).text);
}

static char *make_overview(const struct results *results, bool has_culprit)
{
    const struct rank_result *all = &results->all;
    uint64_t count = 0, bytes = 0;
    sum_ns held_ns = 0;
    char *text = NULL;

    VEC_EACH (pair, results->pairs) {
        count += pair->traffic.count;
        bytes += pair->traffic.bytes;
    }
    VEC_EACH (culprit, results->culprits)
        held_ns += culprit->held_ns;
    if ((!results->has_times || all->unsplit) && all->calls)
        return alloc_printf("The ranks made %s.", words_count(all->calls, "MPI call").text);
    if (!results->has_times)
        return alloc_printf("The ranks sent %s with %s.", words_count(count, "message").text, BYTES(bytes));
    if (!all->calls)
        return alloc_printf("No MPI call was seen%s.",
                            filter_is_empty(results->filter) ? "" : " in the selection");
    /* While polls are muted, calls are seen and work is not, so what was seen is no fair sample. */
    bool is_bound = all->muted_ns > all->total_ns / 100;
    sum_ns left_out_ns = is_bound ? 0 : all->unseen_ns;
    append(&text, "%s took %s%s of the ranks' time%s, in %s",
           results->filter->by_function ? "The selected functions" : "MPI", is_bound ? "at least " : "",
           words_share((double)all->mpi_ns, (double)(all->total_ns - left_out_ns)).text,
           left_out_ns > all->total_ns / 100 ? " that was seen" : "", words_count(all->calls, "call").text);
    if (results->has_waits && all->wait_ns <= all->mpi_ns)
        append(&text, "; %s of that was waiting for other ranks%s",
               words_share((double)all->wait_ns, (double)all->mpi_ns).text,
               results->job->flags & JOB_FILTERED
                   ? ", but waits in the calls that THRESHOLD or IGNORE left out are unknown"
                   : "");
    if (held_ns > all->mpi_ns / 20 && all->wait_ns + held_ns <= all->mpi_ns)
        append(&text, ", and in a further %s the root of a reduction lacked its last sender",
               words_share((double)held_ns, (double)all->mpi_ns).text);
    append(&text, ".");
    if (all->poll_ns > all->mpi_ns / 4)
        append(&text, " Polling in vain, with MPI_Test and the like, took %s of the MPI time.",
               words_share((double)all->poll_ns, (double)all->mpi_ns).text);
    if (!has_culprit && results->has_waits && matters(results, all->wait_ns))
        append(&text, " The ranks take turns in being late: no single one is to blame.");
    if (!has_culprit && results->sites.count && (double)all->mpi_ns >= BUSY_SHARE * (double)all->total_ns) {
        const struct site_result *top = results->sites.at;
        append(&text, " The costliest call is %s, with %s.",
               words_call(results->job, top->function, top->site).text, TIME(top->stats.time_ns));
    }
    return text;
}

void findings_make(struct findings *findings, const struct results *results)
{
    *findings = (struct findings){0};
    find_ending(findings, results);
    bool has_culprit = find_culprits(findings, results);
    if (!has_culprit)
        find_imbalance(findings, results);
    has_culprit |=
        findings->list.count && !strcmp(findings->list.at[findings->list.count - 1].kind, "imbalance");
    find_slow_links(findings, results);
    find_between_calls(findings, results);
    find_misuse(findings, results);
    findings->overview = make_overview(results, has_culprit);
    if (!findings->list.count && results->has_waits && results->all.calls)
        findings->all_clear = results->job->flags & JOB_FILTERED
                                  ? "No rank or link stands out in the calls that were kept."
                                  : "No rank or link stands out.";
    findings_add_notes(findings, results);
}

void findings_free(struct findings *findings)
{
    VEC_EACH (finding, findings->list)
        free(finding->text);
    VEC_EACH (note, findings->notes)
        free(note->text);
    VEC_FREE(findings->list);
    VEC_FREE(findings->notes);
    free(findings->overview);
}
