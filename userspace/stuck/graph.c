/*
 * Every blocked rank starts out as stuck, and is set free once something that it waits for may still
 * happen. What remains when nothing changes any more is deadlocked.
 */
#include "stuck/graph.h"

#include <string.h>

struct node {
    bool stuck;
    struct rank_set waits_for;
    /* Tarjan's search for cycles. */
    uint32_t order, lowest;
    size_t range;
    int32_t next;
    bool open, on_cycle;
};

struct graph {
    const struct snapshot *snapshot;
    bool strict;
    struct node *nodes; /* by position in the snapshot */
    struct rank_set world;
};

const struct wait_comm *graph_comm(const struct wait_rank *rank, uint32_t comm)
{
    static const struct wait_comm unknown;

    return comm && comm < rank->comms.count ? &rank->comms.at[comm] : &unknown;
}

bool graph_may_be_same(const struct wait_comm *a, const struct wait_comm *b)
{
    size_t count = a->members.ranges.count;

    if (a->key && b->key)
        return a->key == b->key;
    if (a->world != b->world && a->handle && b->handle)
        return false;
    return !count || !b->members.ranges.count ||
           (count == b->members.ranges.count &&
            !memcmp(a->members.ranges.at, b->members.ranges.at, count * sizeof *a->members.ranges.at));
}

bool graph_may_match(const struct wait_rank *rank, const struct wait_message *message,
                     const struct wait_rank *other, const struct wait_message *other_message)
{
    const struct wait_message *a = message, *b = other_message;
    bool tags_fit = a->tag == WAIT_UNKNOWN || b->tag == WAIT_UNKNOWN ||
                    (a->internal == b->internal &&
                     (a->tag == WAIT_WILDCARD || b->tag == WAIT_WILDCARD || a->tag == b->tag));

    return a->kind != b->kind && tags_fit && (a->peer < 0 || a->peer == other->rank) &&
           (b->peer < 0 || b->peer == rank->rank) &&
           graph_may_be_same(graph_comm(rank, a->comm), graph_comm(other, b->comm));
}

const struct function *graph_function(const struct wait_thread *thread)
{
    return function_get(thread->call ? function_find(thread->call) : FN_NONE);
}

static bool is_one_of(const struct function *function, const enum function_id *ids)
{
    while (*ids && function != function_get(*ids))
        ids++;
    return *ids;
}

bool graph_is_collective(const struct function *function)
{
    static const enum function_id others[] = {
        FN_Finalize, FN_Comm_dup,   FN_Comm_split,   FN_Comm_split_type, FN_Comm_create, FN_Cart_create,
        FN_Cart_sub, FN_Win_create, FN_Win_allocate, FN_File_open,       FN_NONE};

    return is_one_of(function, others) ||
           (function_is_collective(function) && function->class != CLASS_NEIGHBOR &&
            !function_takes(function, 'q'));
}

bool graph_is_rendezvous(const struct wait_thread *thread, const struct function *function)
{
    static const enum function_id always[] = {FN_Barrier,    FN_Finalize,        FN_Comm_dup,
                                              FN_Comm_split, FN_Comm_split_type, FN_NONE};
    static const enum function_id if_little[] = {FN_Allreduce, FN_Allgather, FN_Alltoall, FN_NONE};

    return is_one_of(function, always) || (thread->little_data && is_one_of(function, if_little));
}

const struct wait_thread *graph_partner(const struct wait_rank *rank, const struct wait_thread *thread,
                                        const struct wait_rank *member)
{
    for (size_t i = 0; i < member->threads.count; i++) {
        const struct wait_thread *other = &member->threads.at[i];
        if (other->call && thread->call && !strcmp(other->call, thread->call) &&
            graph_may_be_same(graph_comm(rank, thread->comm), graph_comm(member, other->comm)))
            return other;
    }
    return NULL;
}

static struct node *node_of(const struct graph *graph, const struct wait_rank *rank)
{
    return &graph->nodes[rank - graph->snapshot->ranks.at];
}

/* Most likely a message that has come before its receive, or a step of a collective. */
static bool seems_harmless(const struct wait_rank *rank, const struct wait_message *message)
{
    bool in_collective = false;

    for (size_t i = 0; i < rank->threads.count; i++)
        in_collective |= graph_is_collective(graph_function(&rank->threads.at[i]));
    return message->peer == WAIT_UNKNOWN && (in_collective || message->may_be_arrival);
}

static bool offers(const struct graph *graph, const struct wait_rank *rank,
                   const struct wait_message *message, const struct wait_rank *other,
                   const struct wait_messages *messages)
{
    for (size_t i = 0; i < messages->list.count; i++) {
        const struct wait_message *offer = &messages->list.at[i];
        if (graph_may_match(rank, message, other, offer) &&
            (graph->strict || messages != &other->pending || !seems_harmless(other, offer)))
            return true;
    }
    return false;
}

static bool may_answer(const struct graph *graph, const struct wait_rank *rank,
                       const struct wait_message *message, const struct wait_rank *other)
{
    if (!other || !node_of(graph, other)->stuck || offers(graph, rank, message, other, &other->pending))
        return true;
    for (size_t i = 0; i < other->threads.count; i++)
        if (offers(graph, rank, message, other, &other->threads.at[i].awaited))
            return true;
    return false;
}

/* Whether the message can never complete. If so, adds whom it waits for to edges, unless that is NULL. */
static bool is_hopeless(const struct graph *graph, const struct wait_rank *rank,
                        const struct wait_message *message, struct rank_set *edges)
{
    const struct rank_set *members = &graph_comm(rank, message->comm)->members;
    struct rank_range only = {message->peer, message->peer};
    struct rank_set one = {{&only, 1, 1}};
    const struct rank_set *peers = message->peer >= 0      ? &one
                                   : members->ranges.count ? members
                                                           : &graph->world;

    /* A communicator whose members are unknown may reach a job that was spawned or connected. */
    if (message->kind == WAIT_OTHER || message->matched || (graph->strict && peers == &graph->world))
        return false;
    RANK_SET_EACH(peer, peers)
    if (may_answer(graph, rank, message, snapshot_rank(graph->snapshot, peer)))
        return false;
    if (!edges)
        return true;
    bool alone = peers->ranges.count == 1 && peers->ranges.at->first == peers->ranges.at->last;
    RANK_SET_EACH(peer, peers)
    if (peer != rank->rank || alone)
        rank_set_add(edges, peer);
    return true;
}

static bool has_unclear_thread(const struct wait_rank *rank)
{
    for (size_t i = 0; i < rank->threads.count; i++)
        if (rank->threads.at[i].state == THREAD_UNSEEN ||
            (rank->threads.at[i].state >= THREAD_PASSING && !rank->threads.at[i].call))
            return true;
    return false;
}

/*
 * Whether a member that is stuck elsewhere is missing from the collective. To be sure that it has not just
 * left, each member that is inside must have had the time to finish.
 */
static bool misses_member(const struct graph *graph, const struct wait_rank *rank,
                          const struct wait_thread *thread, bool to_prove, struct rank_set *edges)
{
    const struct wait_comm *comm = graph_comm(rank, thread->comm);
    const struct rank_set *members =
        graph->strict || comm->members.ranges.count ? &comm->members : &graph->world;
    bool misses = false;

    RANK_SET_EACH(number, members)
    {
        const struct wait_rank *member = snapshot_rank(graph->snapshot, number);
        const struct wait_thread *partner = member ? graph_partner(rank, thread, member) : NULL;
        if (to_prove &&
            (!member || comm->inter || member->state != PROCESS_LIVE || has_unclear_thread(member) ||
             (partner && (partner->state != THREAD_BLOCKED || member->busy))))
            return false;
        if (!member || partner || !node_of(graph, member)->stuck)
            continue;
        misses = true;
        if (edges)
            rank_set_add(edges, number);
    }
    return misses;
}

static bool is_stuck_in_collective(const struct graph *graph, const struct wait_rank *rank,
                                   const struct wait_thread *thread, struct rank_set *edges)
{
    bool has_step = false;

    /* The rank would be free by now if one of its steps could complete. */
    for (size_t i = 0; i < rank->pending.list.count; i++)
        has_step |= rank->pending.list.at[i].internal && rank->pending.list.at[i].comm == thread->comm;
    if (!has_step && graph->strict &&
        !(graph_is_rendezvous(thread, graph_function(thread)) &&
          misses_member(graph, rank, thread, true, NULL)))
        return false;
    if (misses_member(graph, rank, thread, false, edges))
        return true;
    for (size_t i = 0; edges && i < rank->pending.list.count; i++)
        if (rank->pending.list.at[i].internal)
            is_hopeless(graph, rank, &rank->pending.list.at[i], edges);
    return has_step;
}

static bool is_stuck_thread(const struct graph *graph, const struct wait_rank *rank,
                            const struct wait_thread *thread, struct rank_set *edges)
{
    const struct function *function = graph_function(thread);
    size_t hopeless = 0;

    if (graph_is_collective(function))
        return is_stuck_in_collective(graph, rank, thread, edges);
    for (size_t i = 0; i < thread->awaited.list.count; i++)
        hopeless += is_hopeless(graph, rank, &thread->awaited.list.at[i], edges);
    bool needs_one =
        thread->partly_done || function == function_get(FN_Waitany) || function == function_get(FN_Waitsome);
    return hopeless && (!needs_one || hopeless == thread->awaited.list.count);
}

static bool is_stuck(const struct graph *graph, const struct wait_rank *rank, struct rank_set *edges)
{
    bool blocked = false;

    if (rank->state != PROCESS_LIVE || rank->busy || (graph->strict && !rank->pending_known))
        return false;
    /* A collective may post any message once one of its steps ends, and may do so in the background. */
    for (size_t i = 0; i < rank->pending.list.count; i++) {
        const struct wait_message *message = &rank->pending.list.at[i];
        if ((message->internal || (graph->strict && message->kind == WAIT_OTHER)) &&
            !is_hopeless(graph, rank, message, NULL))
            return false;
    }
    for (size_t i = 0; i < rank->threads.count; i++) {
        const struct wait_thread *thread = &rank->threads.at[i];
        if (thread->state == THREAD_BLOCKED ? !is_stuck_thread(graph, rank, thread, edges)
                                            : thread->call || (graph->strict && !rank->single))
            return false;
        blocked |= thread->state == THREAD_BLOCKED;
    }
    return blocked;
}

static struct node *next_edge(const struct graph *graph, struct node *node)
{
    for (; node->range < node->waits_for.ranges.count; node->range++, node->next = 0) {
        struct rank_range range = node->waits_for.ranges.at[node->range];
        if (range.first + node->next <= range.last)
            return node_of(graph, snapshot_rank(graph->snapshot, range.first + node->next++));
    }
    return NULL;
}

/* Without recursion, since a chain may be as long as the job is large. */
static void mark_cycles(const struct graph *graph, struct node *start, uint32_t *order)
{
    VEC(struct node *) path = {0}, open = {0};

    for (*VEC_PUSH(path) = start; path.count;) {
        struct node *node = path.at[path.count - 1], *next;
        if (!node->order) {
            node->order = node->lowest = ++*order;
            node->open = true;
            *VEC_PUSH(open) = node;
        }
        if ((next = next_edge(graph, node))) {
            node->on_cycle |= next == node;
            if (!next->order)
                *VEC_PUSH(path) = next;
            else if (next->open && next->order < node->lowest)
                node->lowest = next->order;
            continue;
        }
        if (--path.count && node->lowest < path.at[path.count - 1]->lowest)
            path.at[path.count - 1]->lowest = node->lowest;
        while (node->lowest == node->order && node->open) {
            struct node *member = open.at[--open.count];
            member->open = false;
            if (member != node)
                member->on_cycle = node->on_cycle = true;
        }
    }
    VEC_FREE(path);
    VEC_FREE(open);
}

void graph_solve(const struct snapshot *snapshot, enum graph_standard standard, struct rank_set *stuck,
                 struct rank_set *cycle)
{
    size_t count = snapshot->ranks.count;
    struct graph graph = {
        snapshot, standard == GRAPH_PROOF, alloc_zeroed(count + 1, sizeof *graph.nodes), {{0}}};
    uint32_t order = 0;

    *VEC_PUSH(graph.world.ranges) = (struct rank_range){0, snapshot->world_size - 1};
    for (size_t i = 0; i < count; i++)
        graph.nodes[i].stuck = true;
    /* Up and down by turns, so that a chain in either direction comes free in one sweep. */
    for (bool changed = true, down = false; changed; down = !down) {
        changed = false;
        for (size_t step = 0; step < count; step++) {
            size_t i = down ? count - 1 - step : step;
            if (graph.nodes[i].stuck && !is_stuck(&graph, &snapshot->ranks.at[i], NULL)) {
                graph.nodes[i].stuck = false;
                changed = true;
            }
        }
    }
    for (size_t i = 0; i < count; i++)
        if (graph.nodes[i].stuck)
            is_stuck(&graph, &snapshot->ranks.at[i], &graph.nodes[i].waits_for);
    for (size_t i = 0; i < count; i++) {
        if (!graph.nodes[i].order)
            mark_cycles(&graph, &graph.nodes[i], &order);
        if (graph.nodes[i].stuck)
            rank_set_add(stuck, snapshot->ranks.at[i].rank);
        if (graph.nodes[i].on_cycle)
            rank_set_add(cycle, snapshot->ranks.at[i].rank);
    }
    for (size_t i = 0; i < count; i++)
        rank_set_free(&graph.nodes[i].waits_for);
    rank_set_free(&graph.world);
    free(graph.nodes);
}
