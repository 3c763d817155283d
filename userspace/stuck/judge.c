#include "stuck/judge.h"

#include <string.h>

#include "stuck/graph.h"

static bool has_thread(const struct wait_rank *rank, enum thread_state state)
{
    for (size_t i = 0; i < rank->threads.count; i++)
        if (rank->threads.at[i].state == state)
            return true;
    return false;
}

static bool is_in_other_collective(const struct gathering *gathering, const struct wait_rank *member)
{
    for (size_t i = 0; i < member->threads.count; i++) {
        const struct wait_thread *thread = &member->threads.at[i];
        const struct function *function = graph_function(thread);
        if (thread->state == THREAD_BLOCKED && thread->comm && graph_is_collective(function) &&
            function->class != CLASS_FINALIZE &&
            graph_may_be_same(graph_comm(member, thread->comm),
                              graph_comm(gathering->rank, gathering->thread->comm)))
            return true;
    }
    return false;
}

static void gather(struct verdict *verdict, const struct snapshot *snapshot, const struct wait_rank *rank,
                   const struct wait_thread *thread)
{
    const struct wait_comm *comm = graph_comm(rank, thread->comm);

    if (!comm->members.ranges.count || !graph_is_collective(graph_function(thread)))
        return;
    for (size_t i = 0; i < verdict->gatherings.count; i++) {
        const struct gathering *known = &verdict->gatherings.at[i];
        if (graph_partner(known->rank, known->thread, rank) == thread)
            return;
    }
    struct gathering *gathering = VEC_PUSH(verdict->gatherings);
    *gathering = (struct gathering){.rank = rank, .thread = thread};
    RANK_SET_EACH(number, &comm->members)
    {
        const struct wait_rank *member = snapshot_rank(snapshot, number);
        const struct wait_thread *partner = member ? graph_partner(rank, thread, member) : NULL;
        if (partner) {
            rank_set_add(&gathering->inside, number);
            gathering->roots_differ |= partner->state == THREAD_BLOCKED && !comm->inter &&
                                       thread->root >= 0 && partner->root >= 0 &&
                                       partner->root != thread->root;
        } else if (!rank_set_has(&verdict->unseen, number)) {
            rank_set_add(&gathering->absent, number);
            gathering->clashes |= member && graph_function(thread)->class != CLASS_FINALIZE &&
                                  rank_set_has(&verdict->cycle, number) &&
                                  is_in_other_collective(gathering, member);
        }
    }
    gathering->roots_differ &= verdict->cycle.ranges.count || !gathering->absent.ranges.count;
}

static const struct wait_message *send_with_other_tag(const struct wait_rank *rank,
                                                      const struct wait_message *receive,
                                                      const struct wait_rank *sender,
                                                      const struct wait_messages *messages)
{
    struct wait_message any_tag = *receive;

    any_tag.tag = WAIT_WILDCARD;
    for (size_t i = 0; i < messages->list.count; i++) {
        const struct wait_message *send = &messages->list.at[i];
        if (send->kind == WAIT_SEND && send->peer >= 0 && send->tag >= 0 && send->tag != receive->tag &&
            graph_may_match(rank, &any_tag, sender, send))
            return send;
    }
    return NULL;
}

/* Among ranks that go on, messages with other tags are everyday; so only between those that are stuck. */
static void compare_tags(struct verdict *verdict, const struct snapshot *snapshot,
                         const struct wait_rank *rank, const struct wait_message *receive)
{
    if (receive->kind != WAIT_RECEIVE || receive->tag < 0 || receive->internal || receive->matched)
        return;
    RANK_SET_EACH(number, &verdict->cycle)
    {
        const struct wait_rank *sender = receive->peer == number || receive->peer == WAIT_WILDCARD
                                             ? snapshot_rank(snapshot, number)
                                             : NULL;
        const struct wait_message *send =
            sender ? send_with_other_tag(rank, receive, sender, &sender->pending) : NULL;
        for (size_t i = 0; sender && !send && i < sender->threads.count; i++)
            send = send_with_other_tag(rank, receive, sender, &sender->threads.at[i].awaited);
        if (send) {
            *VEC_PUSH(verdict->tag_clashes) = (struct tag_clash){rank->rank, number, receive->tag, send->tag};
            return;
        }
    }
}

static void add_range(struct rank_set *set, int32_t first, int32_t last)
{
    if (first > last)
        return;
    rank_set_add(set, first);
    set->ranges.at[set->ranges.count - 1].last = last;
}

/* A rank that is missing has ended if all hosts of the job were looked at. */
static void sort_ranks(struct verdict *verdict, const struct snapshot *snapshot)
{
    struct rank_set *missing = snapshot->launched == snapshot->world_size ? &verdict->dead : &verdict->unseen;
    int32_t next = 0;

    for (size_t i = 0; i < snapshot->ranks.count; i++) {
        const struct wait_rank *rank = &snapshot->ranks.at[i];
        add_range(missing, next, rank->rank - 1);
        next = rank->rank + 1;
        if (rank->state == PROCESS_ENDED)
            rank_set_add(&verdict->dead, rank->rank);
        else if (rank->state == PROCESS_UNREADABLE)
            rank_set_add(&verdict->unseen, rank->rank);
        else if (has_thread(rank, THREAD_BLOCKED))
            rank_set_add(&verdict->blocked, rank->rank);
    }
    add_range(missing, next, snapshot->world_size - 1);
}

static bool polls(const struct wait_rank *rank)
{
    for (size_t i = 0; i < rank->threads.count; i++)
        if (rank->threads.at[i].state == THREAD_PASSING &&
            graph_function(&rank->threads.at[i])->flags & FN_POLL)
            return true;
    return rank->only_polls;
}

static enum verdict_kind without_cycle(const struct verdict *verdict, const struct snapshot *snapshot)
{
    bool active = false, polling = false, resting = false, unclear = false;

    if (verdict->blocked.ranges.count)
        return verdict->dead.ranges.count ? VERDICT_DEAD_RANK : VERDICT_WAITING;
    for (size_t i = 0; i < snapshot->ranks.count; i++) {
        const struct wait_rank *rank = &snapshot->ranks.at[i];
        active |= rank->state == PROCESS_LIVE && !rank->only_polls &&
                  (rank->busy || has_thread(rank, THREAD_COMPUTING) ||
                   (has_thread(rank, THREAD_PASSING) && !polls(rank)));
        polling |= polls(rank);
        resting |= rank->state == PROCESS_STOPPED || has_thread(rank, THREAD_ASLEEP);
        unclear |= !rank->only_polls && has_thread(rank, THREAD_INSIDE);
    }
    if (unclear || !(active || polling || resting))
        return VERDICT_UNKNOWN;
    return active ? VERDICT_PROGRESS : polling ? VERDICT_POLLING : VERDICT_IDLE;
}

void judge(struct verdict *verdict, const struct snapshot *snapshot)
{
    *verdict = (struct verdict){.kind = VERDICT_DEADLOCK};
    sort_ranks(verdict, snapshot);
    if (!snapshot->apart)
        graph_solve(snapshot, GRAPH_PROOF, &verdict->stuck, &verdict->cycle);
    if (!verdict->cycle.ranges.count) {
        rank_set_free(&verdict->stuck);
        graph_solve(snapshot, GRAPH_SUSPICION, &verdict->stuck, &verdict->cycle);
        verdict->kind = verdict->cycle.ranges.count ? VERDICT_SUSPECTED : without_cycle(verdict, snapshot);
    }
    for (size_t i = 0; i < snapshot->ranks.count; i++) {
        const struct wait_rank *rank = &snapshot->ranks.at[i];
        for (size_t t = 0; t < rank->threads.count; t++) {
            const struct wait_thread *thread = &rank->threads.at[t];
            if (thread->state != THREAD_BLOCKED)
                continue;
            gather(verdict, snapshot, rank, thread);
            for (size_t m = 0; m < thread->awaited.list.count && rank_set_has(&verdict->cycle, rank->rank);
                 m++)
                compare_tags(verdict, snapshot, rank, &thread->awaited.list.at[m]);
        }
    }
}

void verdict_free(struct verdict *verdict)
{
    for (size_t i = 0; i < verdict->gatherings.count; i++) {
        rank_set_free(&verdict->gatherings.at[i].inside);
        rank_set_free(&verdict->gatherings.at[i].absent);
    }
    VEC_FREE(verdict->gatherings);
    VEC_FREE(verdict->tag_clashes);
    rank_set_free(&verdict->cycle);
    rank_set_free(&verdict->stuck);
    rank_set_free(&verdict->blocked);
    rank_set_free(&verdict->dead);
    rank_set_free(&verdict->unseen);
}
