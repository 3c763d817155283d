#include "analysis/collectives.h"

struct member {
    struct end_queue calls;
    uint32_t epoch; /* in which the order was last known */
    bool second;    /* in an inter-communicator's second group */
};

/* The traced members of a communicator, in its rank order. */
struct group {
    VEC(struct member) members;
    struct map places; /* world rank -> position + 1; empty for the world itself */
    size_t present;    /* members with a call in their queue */
    size_t ended;      /* while the order is unknown: the first members whose calls are known to have ended */
    bool world, inter, partial, shaken;
};

struct collectives {
    struct lanes *lanes;
    struct map groups; /* by key */
};

struct collectives *collectives_new(struct lanes *lanes)
{
    struct collectives *collectives = alloc_zeroed(1, sizeof *collectives);

    collectives->lanes = lanes;
    return collectives;
}

void collectives_free(struct collectives *collectives)
{
    MAP_EACH (slot, &collectives->groups) {
        struct group *group = map_get_pointer(&collectives->groups, slot->key);
        free(group->members.at);
        map_free(&group->places);
        free(group);
    }
    map_free(&collectives->groups);
    free(collectives);
}

bool collectives_take(const struct mpitrace_event *event)
{
    const struct function *function = &function_table[event->function];

    if (event->flags & MPITRACE_FAILED || function->flags & FN_PERSISTENT)
        return false;
    /* Only the new group's members call MPI_Comm_create_group. */
    if (function->class == CLASS_COMM_MAKE)
        return event->comm && event->function != FN_Comm_create_group && function_takes(function, 'c');
    return function_is_collective(function) ||
           (function->class == CLASS_START && event->role == MPITRACE_COLLECTIVE);
}

static struct member *member_of(const struct group *group, int32_t rank)
{
    uint64_t place = group->places.count ? map_get(&group->places, (uint64_t)rank) : (uint64_t)rank + 1;

    return place && place <= group->members.count ? &group->members.at[place - 1] : NULL;
}

bool group_has(const struct group *group, int32_t rank)
{
    return member_of(group, rank) != NULL;
}

bool group_is_world(const struct group *group)
{
    return group->world;
}

static struct group *make_group(const struct lanes *lanes, const struct job_comm *comm)
{
    struct group *group = alloc_zeroed(1, sizeof *group);
    bool in_order = true;

    for (int32_t i = 0; i < comm->size; i++) {
        int32_t rank = comm->members[i];
        if (!lanes_trace(lanes, rank) || map_get(&group->places, (uint64_t)rank)) {
            group->partial = true;
            continue;
        }
        in_order &= (size_t)rank == group->members.count;
        VEC_PUSH(group->members)->second = comm->first_size && i >= comm->first_size;
        map_put(&group->places, (uint64_t)rank, group->members.count);
    }
    group->inter = comm->first_size && comm->first_size < comm->size;
    group->world = !group->inter && (size_t)comm->size >= lanes->of.count;
    if (in_order)
        map_free(&group->places);
    return group;
}

static struct group *group_of(struct collectives *collectives, const struct end *end)
{
    const struct job_comm *comm = &collectives->lanes->job->comms.at[end->comm];
    struct group *group = map_get_pointer(&collectives->groups, comm->key);

    if (!group && comm->key && comm->members) {
        group = make_group(collectives->lanes, comm);
        map_put_pointer(&collectives->groups, comm->key, group);
    }
    return group;
}

static void give_up(struct lanes *lanes, struct end *end)
{
    lanes->counts->unmatched_collective_calls += end_is_shown(lanes, end);
    end_settle(lanes, end);
}

static struct end *take_first(struct group *group, struct member *member)
{
    struct end *end = end_queue_pop(&member->calls);

    group->present -= !member->calls.first;
    group->ended = 0;
    return end;
}

/* What the members' first calls have in common. Index 1 is an inter-communicator's second group. */
struct round {
    struct arrival latest[2];
    struct arrival root, first_sender, last_sender;
    bool root_is_second, in_order, agree, carries_data;
    int64_t earliest_end_ns;
    int32_t earliest_ender;
};

static struct round look(const struct group *group)
{
    const struct end *first = group->members.at[0].calls.first;
    struct round round = {.latest = {{.ns = LONG_AGO}, {.ns = LONG_AGO}},
                          .root.ns = LONG_AGO,
                          .first_sender.ns = NEVER,
                          .last_sender.ns = LONG_AGO,
                          .in_order = !group->shaken,
                          .agree = true,
                          .carries_data = true,
                          .earliest_end_ns = NEVER};

    for (size_t i = 0; i < group->members.count; i++) {
        const struct member *member = &group->members.at[i];
        const struct end *end = member->calls.first;
        round.in_order &= end->epoch == member->epoch;
        round.agree &= end->operation == first->operation &&
                       (end->peer == first->peer || end->peer < 0 || first->peer < 0);
        round.carries_data &= end->bytes > 0;
        if (end->enter_ns > round.latest[member->second].ns)
            round.latest[member->second] = end_arrival(end);
        if (end->done_ns <= round.earliest_end_ns) {
            round.earliest_end_ns = end->done_ns;
            round.earliest_ender = end->rank;
        }
        if (end->flags & MPITRACE_ROOT) {
            round.root = end_arrival(end);
            round.root_is_second = member->second;
        }
    }
    return round;
}

static void find_senders(const struct group *group, struct round *round)
{
    for (size_t i = 0; i < group->members.count; i++) {
        const struct end *end = group->members.at[i].calls.first;
        if (end->flags & MPITRACE_ROOT ||
            (group->inter && group->members.at[i].second == round->root_is_second))
            continue;
        round->first_sender = end->enter_ns < round->first_sender.ns ? end_arrival(end) : round->first_sender;
        round->last_sender = end->enter_ns > round->last_sender.ns ? end_arrival(end) : round->last_sender;
    }
}

static void tell_members(struct lanes *lanes, struct group *group, struct round *round)
{
    enum function_class class = function_table[group->members.at[0].calls.first->operation].class;
    struct arrival lower = {.ns = LONG_AGO};
    bool shown = false;

    if (class == CLASS_REDUCE || class == CLASS_GATHER)
        find_senders(group, round);
    for (size_t i = 0; i < group->members.count; i++) {
        struct member *member = &group->members.at[i];
        struct end *end = take_first(group, member);
        struct need *need = &end->need;
        if (class == CLASS_BCAST || class == CLASS_SCATTER) {
            need->kind = group->inter && member->second == round->root_is_second ? WAIT_NONE : WAIT_LATE_ROOT;
            need->awaited = round->root;
        } else if (class == CLASS_REDUCE || class == CLASS_GATHER) {
            if (end->flags & MPITRACE_ROOT && round->last_sender.ns != LONG_AGO)
                *need = (struct need){round->first_sender, round->last_sender, NULL, WAIT_EARLY_REDUCE};
        } else if (class == CLASS_SCAN) {
            need->kind = WAIT_COLLECTIVE;
            need->awaited = lower;
            lower = end->enter_ns > lower.ns ? end_arrival(end) : lower;
        } else if (class != CLASS_NEIGHBOR) {
            need->kind = class == CLASS_BARRIER ? WAIT_BARRIER : WAIT_COLLECTIVE;
            need->awaited = round->latest[group->inter && !member->second];
            need->group = group;
        }
        shown |= end_is_shown(lanes, end);
        end_settle(lanes, end);
    }
    lanes->counts->collectives += shown;
    lanes->counts->partial_collectives += shown && group->partial;
}

static bool holds_everyone(const struct group *group, const struct round *round)
{
    const struct function *function = &function_table[group->members.at[0].calls.first->operation];

    return function->class == CLASS_BARRIER ||
           (round->carries_data && !function_takes(function, 'V') &&
            (function->class == CLASS_ALLREDUCE || function->class == CLASS_ALLGATHER ||
             function->class == CLASS_ALLTOALL));
}

/* While the order is unknown: true if the first calls belong together, else it gives up the oldest. */
static bool find_order(struct lanes *lanes, struct group *group, const struct round *round)
{
    struct arrival latest = round->latest[round->latest[1].ns > round->latest[0].ns];
    int64_t before_ns =
        latest.ns - MAX(clock_error_between(lanes->job, latest.rank, round->earliest_ender), 0);
    bool together = round->agree && round->earliest_end_ns >= before_ns;

    group->shaken = !together || !holds_everyone(group, round);
    for (size_t i = 0; i < group->members.count; i++) {
        struct member *member = &group->members.at[i];
        const struct end *end = member->calls.first;
        member->epoch = end->epoch;
        if (!together && (end->done_ns < before_ns || end->done_ns == round->earliest_end_ns))
            give_up(lanes, take_first(group, member));
    }
    return together;
}

static bool all_have_ended(struct group *group)
{
    while (group->ended < group->members.count &&
           group->members.at[group->ended].calls.first->done_ns != NEVER)
        group->ended++;
    return group->ended == group->members.count;
}

static void advance(struct lanes *lanes, struct group *group)
{
    while (group->present == group->members.count && (!group->shaken || all_have_ended(group))) {
        struct round round = look(group);
        if (!round.in_order || !round.agree) {
            group->shaken = true;
            if (!all_have_ended(group) || !find_order(lanes, group, &round))
                continue;
        }
        tell_members(lanes, group, &round);
    }
}

void collectives_post(struct collectives *collectives, struct end *end)
{
    if (collectives->lanes->job->comms.at[end->comm].size == 1) {
        collectives->lanes->counts->collectives += end_is_shown(collectives->lanes, end);
        return end_settle(collectives->lanes, end);
    }
    struct group *group = group_of(collectives, end);
    struct member *member = group ? member_of(group, end->rank) : NULL;
    if (!member)
        return give_up(collectives->lanes, end);
    group->present += !member->calls.first;
    end_queue_push(&member->calls, end);
    advance(collectives->lanes, group);
}

void collectives_done(struct collectives *collectives, struct end *end)
{
    if (!end->settled)
        advance(collectives->lanes, group_of(collectives, end));
}

void collectives_flush(struct collectives *collectives)
{
    MAP_EACH (slot, &collectives->groups) {
        struct group *group = map_get_pointer(&collectives->groups, slot->key);
        group->shaken |= group->present;
        for (size_t i = 0; i < group->members.count && group->present; i++)
            while (group->members.at[i].calls.first)
                give_up(collectives->lanes, take_first(group, &group->members.at[i]));
    }
}
