#include "stuck/print.h"

#include <string.h>

#include "base/escape.h"
#include "base/map.h"
#include "base/units.h"
#include "stuck/graph.h"
#include "stuck/judge.h"

#define MAX_MESSAGES 4
#define MAX_FINDINGS 8
#define LONG_LIST 16

/* Ranks of which the same is said. */
struct group {
    char *text;
    struct rank_set ranks;
};

struct groups {
    VEC(struct group) list;
    struct map by_text;
};

static void put_text(FILE *out, const char *text)
{
    char escaped[512];

    fputs(escape_terminal(text ? text : "?", escaped, sizeof escaped), out);
}

static bool is_one(const struct rank_set *set)
{
    return set->ranges.count == 1 && set->ranges.at->first == set->ranges.at->last;
}

/* "rank 3" or "ranks 0-2", and the verb that goes with it. */
static void put_ranks(FILE *out, const char *noun, const struct rank_set *set, const char *one,
                      const char *many)
{
    char *text = rank_set_format(set);

    fprintf(out, "%s%s %s%s", noun, is_one(set) ? "" : "s", text, is_one(set) ? one : many);
    free(text);
}

static void put_comm(FILE *out, const struct wait_comm *comm)
{
    if (comm->world || comm->name) {
        fputs(" on ", out);
        put_text(out, comm->world ? "MPI_COMM_WORLD" : comm->name);
    } else if (comm->members.ranges.count) {
        put_ranks(out, " on a communicator of rank", &comm->members, "", "");
    } else if (comm->handle) {
        fputs(" on a communicator whose members are unknown", out);
    }
}

static void put_message(FILE *out, const struct wait_rank *rank, const struct wait_message *message,
                        bool relative)
{
    fputs(message->kind == WAIT_SEND ? " to " : " from ", out);
    if (message->peer < 0)
        fputs(message->peer == WAIT_WILDCARD ? "any rank" : "an unknown rank", out);
    else
        fprintf(out, relative ? "own rank%+d" : "rank %d", message->peer - (relative ? rank->rank : 0));
    if (message->tag != WAIT_UNKNOWN)
        fprintf(out, message->tag == WAIT_WILDCARD ? " with any tag" : " with tag %d", message->tag);
    put_comm(out, graph_comm(rank, message->comm));
    if (message->matched)
        fputs(" (data is moving)", out);
}

static void put_call(FILE *out, const struct wait_rank *rank, const struct wait_thread *thread, bool relative)
{
    size_t shown = 0, count = thread->state == THREAD_PASSING ? 0 : thread->awaited.list.count;

    put_text(out, thread->call ? thread->call : "an MPI call");
    for (size_t i = 0; i < count && shown < MAX_MESSAGES; i++) {
        if (thread->awaited.list.at[i].kind == WAIT_OTHER)
            continue;
        fputs(shown++ ? " and" : "", out);
        put_message(out, rank, &thread->awaited.list.at[i], relative);
    }
    if (shown && shown < count)
        fprintf(out, " and %zu more", count - shown);
    if (thread->state == THREAD_PASSING || count || graph_function(thread)->class == CLASS_FINALIZE)
        return;
    if (thread->root >= 0)
        fprintf(out, " with root %d", thread->root);
    put_comm(out, graph_comm(rank, thread->comm));
}

static void put_site(FILE *out, const struct wait_thread *thread)
{
    const char *slash = thread->file ? strrchr(thread->file, '/') : NULL;

    if (!thread->file)
        return;
    fputs(", at ", out);
    put_text(out, slash ? slash + 1 : thread->file);
    if (thread->line)
        fprintf(out, ":%d", thread->line);
    if (thread->symbol) {
        fputs(" in ", out);
        put_text(out, thread->symbol);
    }
}

static void put_thread(FILE *out, const struct wait_rank *rank, const struct wait_thread *thread,
                       bool relative)
{
    if (rank->state == PROCESS_STOPPED)
        fputs("stopped by a signal or a debugger ", out);
    if (rank->only_polls && rank->threads.count == 1 && !thread->call) {
        fputs("polling", out);
    } else if (thread->state == THREAD_UNSEEN) {
        fputs("at an unknown place", out);
    } else if (thread->state < THREAD_PASSING && thread->call) {
        fputs("in a callback of ", out);
        put_text(out, thread->call);
    } else if (thread->state < THREAD_PASSING) {
        fputs(rank->state == PROCESS_STOPPED   ? "outside MPI"
              : thread->state == THREAD_ASLEEP ? "asleep outside MPI"
                                               : "computing outside MPI",
              out);
    } else {
        fputs(thread->state != THREAD_PASSING           ? "in "
              : graph_function(thread)->flags & FN_POLL ? "polling with "
                                                        : "passing through ",
              out);
        put_call(out, rank, thread, relative);
    }
    put_site(out, thread);
}

static void add_to_group(struct groups *groups, int32_t rank, char *text)
{
    uint64_t hash = 0, entry;

    for (const char *at = text; *at; at++)
        hash = map_mix(hash, (unsigned char)*at);
    while ((entry = map_get(&groups->by_text, hash)) && strcmp(groups->list.at[entry - 1].text, text) != 0)
        hash++;
    if (entry) {
        free(text);
    } else {
        VEC_PUSH(groups->list)->text = text;
        map_put(&groups->by_text, hash, entry = groups->list.count);
    }
    rank_set_add(&groups->list.at[entry - 1].ranks, rank);
}

static void group_rank(struct groups *groups, const struct wait_rank *rank, bool relative)
{
    static const char *const states[] = {"could not be read", "yet to load MPI", "at an unknown place",
                                         "stopped", "ended"};
    bool in_mpi = false;

    if (!rank->threads.count)
        add_to_group(groups, rank->rank, alloc_string(states[rank->state]));
    for (size_t i = 0; i < rank->threads.count; i++)
        in_mpi |= rank->threads.at[i].call != NULL;
    for (size_t i = 0; i < rank->threads.count; i++) {
        const struct wait_thread *thread = &rank->threads.at[i];
        char *text = NULL;
        size_t bytes;
        /* Idle workers would bury the lines that matter. */
        FILE *out = i && !thread->call && (!thread->file || (in_mpi && rank->single))
                        ? NULL
                        : open_memstream(&text, &bytes);
        if (!out)
            continue;
        put_thread(out, rank, thread, relative);
        fputs(thread->tid != rank->pid && rank->threads.count > 1 ? " (another thread)" : "", out);
        fclose(out);
        add_to_group(groups, rank->rank, text);
    }
}

static void groups_free(struct groups *groups)
{
    for (size_t i = 0; i < groups->list.count; i++) {
        free(groups->list.at[i].text);
        rank_set_free(&groups->list.at[i].ranks);
    }
    VEC_FREE(groups->list);
    map_free(&groups->by_text);
}

/* only may be NULL. In a large job, peers are shown as distances if that makes the list shorter. */
static void put_groups(FILE *out, const struct snapshot *snapshot, const struct rank_set *only)
{
    struct groups both[2] = {0};
    int width = 0;

    for (size_t i = 0; i < snapshot->ranks.count; i++)
        for (int relative = 0; relative < 2; relative++)
            if (!only || rank_set_has(only, snapshot->ranks.at[i].rank))
                group_rank(&both[relative], &snapshot->ranks.at[i], relative);
    const struct groups *groups =
        &both[both[0].list.count > LONG_LIST && both[1].list.count < both[0].list.count];
    for (int printing = 0; printing < 2; printing++) {
        for (size_t i = 0; i < groups->list.count; i++) {
            char *ranks = rank_set_format(&groups->list.at[i].ranks);
            if (printing)
                fprintf(out, "  %*s %s\n", width, ranks, groups->list.at[i].text);
            else if ((int)strlen(ranks) > width && strlen(ranks) <= LONG_LIST)
                width = (int)strlen(ranks);
            free(ranks);
        }
    }
    groups_free(&both[0]);
    groups_free(&both[1]);
}

static const char *doubt_about(const struct snapshot *snapshot, const struct verdict *verdict)
{
    if (snapshot->apart)
        return "the snapshots were not taken at the same time";
    RANK_SET_EACH(number, &verdict->cycle)
    {
        const struct wait_rank *rank = snapshot_rank(snapshot, number);
        for (size_t i = 0; i < rank->threads.count && !rank->single; i++)
            if (rank->threads.at[i].state != THREAD_BLOCKED)
                return "another thread of theirs may still call MPI";
    }
    return verdict->unseen.ranges.count ? "not all ranks were seen"
                                        : "this MPI library does not show all that is under way";
}

static bool hides_peers(const struct snapshot *snapshot, const struct rank_set *ranks)
{
    RANK_SET_EACH(number, ranks)
    {
        const struct wait_rank *rank = snapshot_rank(snapshot, number);
        for (size_t t = 0; t < rank->threads.count; t++)
            for (size_t i = 0; i < rank->threads.at[t].awaited.list.count; i++)
                if (rank->threads.at[t].awaited.list.at[i].peer == WAIT_UNKNOWN)
                    return true;
    }
    return false;
}

static void put_verdict(FILE *out, const struct snapshot *snapshot, const struct verdict *verdict)
{
    struct rank_set behind = {0};

    switch (verdict->kind) {
    case VERDICT_DEADLOCK:
        put_ranks(out, "Deadlock: rank", &verdict->cycle, " waits for itself.\n",
                  " wait for each other in a cycle.\n");
        if (hides_peers(snapshot, &verdict->cycle))
            fputs(
                "None of them can go on, but the library hides peers, so the cycle may run through fewer.\n",
                out);
        RANK_SET_EACH(rank, &verdict->stuck)
        if (!rank_set_has(&verdict->cycle, rank))
            rank_set_add(&behind, rank);
        if (behind.ranges.count)
            put_ranks(out, "Rank", &behind, " waits behind that cycle.\n", " wait behind that cycle.\n");
        break;
    case VERDICT_SUSPECTED:
        put_ranks(out, "Not proven: rank", &verdict->cycle, " seems to wait for itself",
                  " seem to wait for each other");
        fprintf(out, ", but %s.\n", doubt_about(snapshot, verdict));
        break;
    case VERDICT_WAITING:
        put_ranks(out, "No wait cycle is proven: rank", &verdict->blocked, " waits", " wait");
        fputs(" for something that may still happen.\n", out);
        break;
    case VERDICT_PROGRESS:
        fputs("No rank is blocked in MPI: the job is making progress, unless it loops.\n", out);
        break;
    case VERDICT_IDLE:
        fputs("No rank is blocked in MPI, and none is computing.\n", out);
        break;
    case VERDICT_POLLING:
        fputs("No rank is blocked in MPI, but ranks poll and no message was seen to move.\n", out);
        break;
    case VERDICT_UNKNOWN:
        fputs("Whether the job is making progress is unknown; --verbose tells what could not be seen.\n",
              out);
        break;
    case VERDICT_DEAD_RANK:
        break;
    }
    if (verdict->dead.ranges.count && verdict->blocked.ranges.count) {
        put_ranks(out, "Rank", &verdict->dead, " has died or exited, while ", " have died or exited, while ");
        put_ranks(out, "rank", &verdict->blocked, " still waits in MPI.\n", " still wait in MPI.\n");
    } else if (verdict->dead.ranges.count) {
        put_ranks(out, "Rank", &verdict->dead, " has died or exited.\n", " have died or exited.\n");
    }
    rank_set_free(&behind);
}

static void put_gathering(FILE *out, const struct snapshot *snapshot, const struct verdict *verdict,
                          const struct gathering *gathering)
{
    bool proven = verdict->kind == VERDICT_DEADLOCK;

    if (!gathering->absent.ranges.count && !gathering->roots_differ)
        return;
    if (gathering->clashes || gathering->roots_differ)
        fputs(proven ? "Mismatched collectives. " : "Perhaps mismatched collectives. ", out);
    put_ranks(out, "Rank", &gathering->inside, " is in ", " are in ");
    put_text(out, gathering->thread->call);
    put_comm(out, graph_comm(gathering->rank, gathering->thread->comm));
    if (gathering->roots_differ)
        fputs(" with different roots", out);
    if (!gathering->absent.ranges.count) {
        fputs(".\n", out);
        return;
    }
    /* A member may have finished its share of any other kind, and left. */
    bool must_stay = graph_is_rendezvous(gathering->thread, graph_function(gathering->thread));
    put_ranks(out, ", which rank", &gathering->absent, must_stay ? " has never entered:\n" : " is not in:\n",
              must_stay ? " have never entered:\n" : " are not in:\n");
    put_groups(out, snapshot, &gathering->absent);
    RANK_SET_EACH(rank, &gathering->absent)
    if (!snapshot_rank(snapshot, rank))
        fprintf(out, "  %d ended\n", rank);
}

void stuck_print(FILE *out, const struct snapshot *snapshot)
{
    struct verdict verdict;
    int64_t least_ns = 0;

    judge(&verdict, snapshot);
    for (size_t i = 0; i < snapshot->ranks.count; i++) {
        for (size_t t = 0; t < snapshot->ranks.at[i].threads.count; t++) {
            int64_t ns = snapshot->ranks.at[i].threads.at[t].blocked_ns;
            least_ns = ns && (!least_ns || ns < least_ns) ? ns : least_ns;
        }
    }
    put_text(out, snapshot->name);
    fprintf(out, ", %d rank%s", snapshot->world_size, snapshot->world_size == 1 ? "" : "s");
    if (least_ns)
        fprintf(out, " (blocked calls have lasted %s or more)", units_duration((double)least_ns).text);
    fputs(":\n", out);
    put_groups(out, snapshot, NULL);
    fputc('\n', out);
    put_verdict(out, snapshot, &verdict);
    for (size_t i = 0; i < verdict.tag_clashes.count && i < MAX_FINDINGS; i++) {
        const struct tag_clash *clash = &verdict.tag_clashes.at[i];
        fprintf(out, "%s tags: rank %d waits for tag %d, and rank %d sends it tag %d.\n",
                verdict.kind == VERDICT_DEADLOCK ? "Mismatched" : "Perhaps mismatched", clash->receiver,
                clash->wanted, clash->sender, clash->sent);
    }
    for (size_t i = 0; i < verdict.gatherings.count && i < MAX_FINDINGS; i++)
        put_gathering(out, snapshot, &verdict, &verdict.gatherings.at[i]);
    if (verdict.tag_clashes.count > MAX_FINDINGS || verdict.gatherings.count > MAX_FINDINGS)
        fputs("--json lists further collectives and tags.\n", out);
    if (verdict.unseen.ranges.count)
        put_ranks(out, "Rank", &verdict.unseen,
                  " was not seen: it is on another host, or could not be read.\n",
                  " were not seen: they are on other hosts, or could not be read.\n");
    verdict_free(&verdict);
}
