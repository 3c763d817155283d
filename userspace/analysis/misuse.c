#include "analysis/misuse.h"

#include "analysis/tables.h"

struct made_comm {
    uint32_t site;
    uint16_t function;
    struct moment call;
};

struct misuse {
    struct results *results;
    struct map places;
    VEC(struct map) comms; /* for each rank: handle -> struct made_comm */
};

struct misuse *misuse_new(struct results *results)
{
    struct misuse *misuse = alloc_zeroed(1, sizeof *misuse);

    misuse->results = results;
    return misuse;
}

void misuse_add(struct misuse *misuse, enum misuse_kind kind, uint32_t site, uint16_t function,
                struct moment call)
{
    const struct filter *filter = misuse->results->filter;

    if (!filter_has_rank(filter, call.rank) || !filter_has_function(filter, function) ||
        !filter_overlaps(filter, call.begin_ns, call.end_ns))
        return;
    struct misuse_result *entry =
        TABLE_ENTRY(misuse->results->misuse, misuse->places, table_call_key((int32_t)kind, site, function));
    if (!entry->count || call.begin_ns < entry->first.begin_ns)
        *entry = (struct misuse_result){kind, site, function, entry->count, call};
    entry->count++;
}

static void forget_comms(struct misuse *misuse, struct map *comms, bool leaked)
{
    MAP_EACH (slot, comms) {
        struct made_comm *made = map_get_pointer(comms, slot->key);
        if (leaked)
            misuse_add(misuse, MISUSE_COMM, made->site, made->function, made->call);
        free(made);
    }
    map_free(comms);
}

static void follow_comm(struct misuse *misuse, const struct mpitrace_event *event, uint32_t site, bool makes)
{
    struct map *comms = TABLE_AT(misuse->comms, event->rank);
    struct made_comm made = {site, event->function, {event->rank, event->enter_ns, event->exit_ns}};
    const uint32_t none = MPITRACE_PENDING | MPITRACE_FAILED | MPITRACE_NULL_COMM | MPITRACE_IN_PROGRESS |
                          MPITRACE_UNTIMED | MPITRACE_UNSEEN;

    if (!event->handle || (makes && event->flags & none))
        return;
    free(map_get_pointer(comms, event->handle));
    if (makes)
        map_put_pointer(comms, event->handle, alloc_copy(&made, sizeof made));
    else
        map_remove(comms, event->handle);
}

void misuse_event(struct misuse *misuse, const struct mpitrace_event *event, uint32_t site)
{
    enum function_class class = function_table[event->function].class;

    /* The free may be among the calls that were not seen. */
    if (mpitrace_hides_calls(event))
        forget_comms(misuse, TABLE_AT(misuse->comms, event->rank), false);
    if (event->kind > MPITRACE_DONE)
        return;
    if (event->kind == MPITRACE_DONE && event->flags & MPITRACE_LEAKED)
        misuse_add(misuse, MISUSE_REQUEST, site, event->function,
                   (struct moment){event->rank, event->enter_ns, event->exit_ns});
    if (class == CLASS_COMM_MAKE || class == CLASS_COMM_FREE)
        follow_comm(misuse, event, site, class == CLASS_COMM_MAKE);
    else if (class == CLASS_FINALIZE)
        forget_comms(misuse, TABLE_AT(misuse->comms, event->rank),
                     !(misuse->results->job->flags & (JOB_FILTERED | JOB_FROM_TEXT)));
}

LARGEST_FIRST(misuse_order, struct misuse_result, count, site)

void misuse_finish(struct misuse *misuse)
{
    for (size_t rank = 0; rank < misuse->comms.count; rank++)
        forget_comms(misuse, &misuse->comms.at[rank], false);
    TABLE_SORT(misuse->results->misuse, misuse_order);
    free(misuse->comms.at);
    map_free(&misuse->places);
    free(misuse);
}
