#include "stuck/graph.h"
#include "stuck/judge.h"
#include "stuck/print.h"

static json_t *ranks_json(const struct rank_set *set)
{
    json_t *list = json_array();

    RANK_SET_EACH(rank, set)
    json_array_append_new(list, json_integer(rank));
    return list;
}

static json_t *text_json(char *text)
{
    json_t *json = snapshot_json_text(text);

    free(text);
    return json;
}

static json_t *number_json(int32_t number)
{
    return number >= 0 ? json_integer(number) : json_null();
}

static json_t *comm_json(const struct wait_comm *comm)
{
    if (!comm->members.ranges.count)
        return json_null();
    return json_pack("{so so}", "name", snapshot_json_text(comm->world ? "MPI_COMM_WORLD" : comm->name),
                     "members", text_json(rank_set_format(&comm->members)));
}

static json_t *message_json(const struct wait_rank *rank, const struct wait_message *message)
{
    static const char *const kinds[] = {
        [WAIT_OTHER] = NULL, [WAIT_SEND] = "send", [WAIT_RECEIVE] = "receive"};

    return json_pack("{ss? so so sb sb so}", "kind", kinds[message->kind], "peer", number_json(message->peer),
                     "tag", number_json(message->tag), "any_source", message->peer == WAIT_WILDCARD,
                     "any_tag", message->tag == WAIT_WILDCARD, "comm",
                     comm_json(graph_comm(rank, message->comm)));
}

static json_t *thread_json(const struct wait_rank *rank, const struct wait_thread *thread)
{
    static const char *const states[] = {"unknown", "computing", "asleep", "passing", "inside", "blocked"};
    struct wait_message common = {.peer = WAIT_UNKNOWN, .tag = WAIT_UNKNOWN, .comm = thread->comm};
    json_t *awaited = json_array();

    for (size_t i = 0; i < thread->awaited.list.count; i++) {
        const struct wait_message *message = &thread->awaited.list.at[i];
        common.peer = !i || common.peer == message->peer ? message->peer : WAIT_UNKNOWN;
        common.tag = !i || common.tag == message->tag ? message->tag : WAIT_UNKNOWN;
        common.comm = !i || common.comm == message->comm ? message->comm : 0;
        json_array_append_new(awaited, message_json(rank, message));
    }
    json_t *site = thread->line
                       ? text_json(alloc_printf("%s:%d", thread->file ? thread->file : "", thread->line))
                       : snapshot_json_text(thread->symbol ? thread->symbol : thread->file);
    return json_pack("{si so so so so so ss so so so}", "rank", rank->rank, "call",
                     snapshot_json_text(thread->call), "peer", number_json(common.peer), "tag",
                     number_json(common.tag), "site", site, "symbol", snapshot_json_text(thread->symbol),
                     "state", states[thread->state], "comm", comm_json(graph_comm(rank, common.comm)), "root",
                     number_json(thread->root), "awaited", awaited);
}

/* It has the keys of the thread that is deepest in MPI; a rank with several lists them all as well. */
static json_t *rank_json(const struct wait_rank *rank)
{
    static const char *const states[] = {"unknown", "starting", NULL, "stopped", "ended"};
    static const struct wait_thread none = {.root = WAIT_UNKNOWN};
    const struct wait_thread *chief = &none;
    json_t *threads = json_array();

    for (size_t i = 0; i < rank->threads.count; i++) {
        const struct wait_thread *thread = &rank->threads.at[i];
        json_t *json = thread_json(rank, thread);
        json_object_set_new(json, "tid", json_integer(thread->tid));
        json_array_append_new(threads, json);
        if (!i || (thread->state >= THREAD_PASSING && thread->state > chief->state))
            chief = thread;
    }
    json_t *json = thread_json(rank, chief);
    json_object_set_new(json, "host", snapshot_json_text(rank->host));
    json_object_set_new(json, "pid", rank->pid ? json_integer(rank->pid) : json_null());
    if (states[rank->state])
        json_object_set_new(json, "state", json_string(states[rank->state]));
    if (rank->threads.count > 1)
        json_object_set(json, "threads", threads);
    json_decref(threads);
    return json;
}

void stuck_print_json(FILE *out, const struct snapshot *snapshot)
{
    static const char *const kinds[] = {"progress",  "idle",     "polling",   "waiting",
                                        "suspected", "deadlock", "dead_rank", "unknown"};
    static const struct rank_set none;
    json_t *ranks = json_array(), *gatherings = json_array(), *tags = json_array();
    struct verdict verdict;

    judge(&verdict, snapshot);
    for (int32_t number = 0; number < snapshot->world_size; number++) {
        const struct wait_rank *rank = snapshot_rank(snapshot, number);
        if (rank || rank_set_has(&verdict.dead, number))
            json_array_append_new(
                ranks, rank_json(rank ? rank : &(struct wait_rank){.rank = number, .state = PROCESS_ENDED}));
    }
    for (size_t i = 0; i < verdict.gatherings.count; i++) {
        const struct gathering *gathering = &verdict.gatherings.at[i];
        json_array_append_new(gatherings,
                              json_pack("{so so so sb}", "call", snapshot_json_text(gathering->thread->call),
                                        "inside", ranks_json(&gathering->inside), "absent",
                                        ranks_json(&gathering->absent), "mismatched",
                                        gathering->clashes || gathering->roots_differ));
    }
    for (size_t i = 0; i < verdict.tag_clashes.count; i++) {
        const struct tag_clash *clash = &verdict.tag_clashes.at[i];
        json_array_append_new(tags, json_pack("{si si si si}", "receiver", clash->receiver, "sender",
                                              clash->sender, "wanted", clash->wanted, "sent", clash->sent));
    }
    bool proven = verdict.kind == VERDICT_DEADLOCK;
    json_t *json =
        json_pack("{so so ss so so so so so so si}", "ranks", ranks, "deadlock",
                  ranks_json(proven ? &verdict.cycle : &none), "verdict", kinds[verdict.kind], "suspected",
                  ranks_json(proven ? &none : &verdict.cycle), "dead", ranks_json(&verdict.dead), "unseen",
                  text_json(rank_set_format(&verdict.unseen)), "collectives", gatherings, "mismatched_tags",
                  tags, "job", snapshot_json_text(snapshot->name), "world_size", snapshot->world_size);
    json_dumpf(json, out, JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(json);
    verdict_free(&verdict);
}
