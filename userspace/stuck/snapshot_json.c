/* Snapshots as they travel from helpers, tracers and other hosts. */
#include <string.h>

#include "base/escape.h"
#include "event/job.h"
#include "stuck/snapshot.h"

#define SNAPSHOT_VERSION 1
#define MAX_TEXT 1024

json_t *snapshot_json_text(const char *text)
{
    char escaped[4 * MAX_TEXT];
    json_t *json = text ? json_string(text) : json_null();

    return json ? json : json_string(escape_terminal(text, escaped, sizeof escaped));
}

static json_t *messages_to_json(const struct wait_messages *messages)
{
    json_t *list = json_array();

    for (size_t i = 0; i < messages->list.count; i++) {
        const struct wait_message *message = &messages->list.at[i];
        json_array_append_new(list, json_pack("[iiiibbb]", message->kind, message->peer, message->tag,
                                              message->comm, message->internal, message->matched,
                                              message->may_be_arrival));
    }
    return list;
}

json_t *wait_rank_to_json(const struct wait_rank *rank)
{
    json_t *threads = json_array(), *comms = json_array();

    for (size_t i = 0; i < rank->threads.count; i++) {
        const struct wait_thread *thread = &rank->threads.at[i];
        json_array_append_new(threads,
                              json_pack("{si si so so so si sI si si sb sb so}", "tid", thread->tid, "state",
                                        thread->state, "call", snapshot_json_text(thread->call), "symbol",
                                        snapshot_json_text(thread->symbol), "file",
                                        snapshot_json_text(thread->file), "line", thread->line, "blocked_ns",
                                        (json_int_t)thread->blocked_ns, "comm", thread->comm, "root",
                                        thread->root, "little_data", thread->little_data, "partly_done",
                                        thread->partly_done, "awaited", messages_to_json(&thread->awaited)));
    }
    for (size_t i = 0; i < rank->comms.count; i++) {
        const struct wait_comm *comm = &rank->comms.at[i];
        char *members = rank_set_format(&comm->members);
        json_array_append_new(comms,
                              json_pack("{sI sI so sb sb ss}", "handle", (json_int_t)comm->handle, "key",
                                        (json_int_t)comm->key, "name", snapshot_json_text(comm->name),
                                        "world", comm->world, "inter", comm->inter, "members", members));
        free(members);
    }
    return json_pack("{sb sI sI si si so si sb sb sb so so so}", "only_polls", rank->only_polls, "calls",
                     (json_int_t)rank->calls, "polls", (json_int_t)rank->polls, "rank", rank->rank, "pid",
                     rank->pid, "host", snapshot_json_text(rank->host), "state", rank->state, "busy",
                     rank->busy, "single", rank->single, "pending_known", rank->pending_known, "pending",
                     messages_to_json(&rank->pending), "threads", threads, "comms", comms);
}

json_t *snapshot_to_json(const struct snapshot *snapshot)
{
    json_t *ranks = json_array();

    for (size_t i = 0; i < snapshot->ranks.count; i++)
        json_array_append_new(ranks, wait_rank_to_json(&snapshot->ranks.at[i]));
    return json_pack("{si sI sI so so si si so}", "snapshot", SNAPSHOT_VERSION, "from_ms",
                     (json_int_t)snapshot->from_ms, "until_ms", (json_int_t)snapshot->until_ms, "key",
                     snapshot_json_text(snapshot->key), "name", snapshot_json_text(snapshot->name),
                     "world_size", snapshot->world_size, "launched", snapshot->launched, "ranks", ranks);
}

static char *text_at(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? alloc_printf("%.*s", MAX_TEXT, text) : NULL;
}

static bool within(int value, int least, int limit)
{
    return value >= least && value < limit;
}

static bool is_comm(const struct wait_rank *rank, uint32_t comm)
{
    return !comm || comm < rank->comms.count;
}

static bool messages_from_json(struct wait_messages *messages, const struct wait_rank *rank, json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct wait_message *message = VEC_PUSH(messages->list);
        int kind, internal, matched, arrival;
        if (json_unpack(json_array_get(list, i), "[iiiibbb]", &kind, &message->peer, &message->tag,
                        &message->comm, &internal, &matched, &arrival) ||
            !within(kind, 0, WAIT_RECEIVE + 1) || !within(message->peer, WAIT_WILDCARD, JOB_MAX_RANKS) ||
            message->tag < WAIT_WILDCARD || !is_comm(rank, message->comm))
            return false;
        message->kind = (enum wait_kind)kind;
        message->internal = internal;
        message->matched = matched;
        message->may_be_arrival = arrival;
    }
    return json_is_array(list);
}

static bool thread_from_json(struct wait_thread *thread, const struct wait_rank *rank, json_t *json)
{
    json_int_t blocked_ns;
    json_t *awaited;
    int state, little_data, partly_done;

    if (json_unpack(json, "{si si si sI si si sb sb so}", "tid", &thread->tid, "state", &state, "line",
                    &thread->line, "blocked_ns", &blocked_ns, "comm", &thread->comm, "root", &thread->root,
                    "little_data", &little_data, "partly_done", &partly_done, "awaited", &awaited) ||
        !within(state, 0, THREAD_BLOCKED + 1) || !is_comm(rank, thread->comm) || blocked_ns < 0 ||
        !within(thread->root, WAIT_UNKNOWN, JOB_MAX_RANKS))
        return false;
    thread->state = (enum thread_state)state;
    thread->blocked_ns = blocked_ns;
    thread->little_data = little_data;
    thread->partly_done = partly_done;
    thread->call = text_at(json, "call");
    thread->symbol = text_at(json, "symbol");
    thread->file = text_at(json, "file");
    return messages_from_json(&thread->awaited, rank, awaited);
}

static bool comm_from_json(struct wait_comm *comm, json_t *json)
{
    json_int_t handle, key;
    const char *members;
    int world, inter;

    if (json_unpack(json, "{sI sI sb sb ss}", "handle", &handle, "key", &key, "world", &world, "inter",
                    &inter, "members", &members) ||
        (*members && !rank_set_parse(&comm->members, members)))
        return false;
    comm->handle = (uint64_t)handle;
    comm->key = (uint64_t)key;
    comm->world = world;
    comm->inter = inter;
    comm->name = text_at(json, "name");
    for (size_t i = 0; i < comm->members.ranges.count; i++) {
        const struct rank_range *range = &comm->members.ranges.at[i];
        if (range->last >= JOB_MAX_RANKS || (i && range->first <= range[-1].last))
            return false;
    }
    return true;
}

bool wait_rank_from_json(struct wait_rank *rank, json_t *json)
{
    json_t *pending = NULL, *threads = NULL, *comms = NULL;
    int state = 0, busy = 0, single = 0, pending_known = 0;

    *rank = (struct wait_rank){.host = text_at(json, "host")};
    bool valid = !json_unpack(json, "{si si si sb sb sb so so so}", "rank", &rank->rank, "pid", &rank->pid,
                              "state", &state, "busy", &busy, "single", &single, "pending_known",
                              &pending_known, "pending", &pending, "threads", &threads, "comms", &comms) &&
                 within(rank->rank, 0, JOB_MAX_RANKS) && within(state, 0, PROCESS_ENDED + 1);
    rank->state = (enum process_state)state;
    rank->busy = busy;
    rank->only_polls = json_is_true(json_object_get(json, "only_polls"));
    rank->calls = json_integer_value(json_object_get(json, "calls"));
    rank->polls = json_integer_value(json_object_get(json, "polls"));
    rank->single = single;
    rank->pending_known = pending_known;
    for (size_t i = 0; valid && i < json_array_size(comms); i++)
        valid = comm_from_json(VEC_PUSH(rank->comms), json_array_get(comms, i));
    for (size_t i = 0; valid && i < json_array_size(threads); i++)
        valid = thread_from_json(VEC_PUSH(rank->threads), rank, json_array_get(threads, i));
    valid = valid && messages_from_json(&rank->pending, rank, pending);
    if (!valid)
        wait_rank_free(rank);
    return valid;
}

bool snapshot_from_json(struct snapshot *snapshot, json_t *json)
{
    json_t *ranks = NULL;
    int version;

    *snapshot = (struct snapshot){.key = text_at(json, "key"),
                                  .name = text_at(json, "name"),
                                  .from_ms = json_integer_value(json_object_get(json, "from_ms")),
                                  .until_ms = json_integer_value(json_object_get(json, "until_ms"))};
    bool valid = !json_unpack(json, "{si si si so}", "snapshot", &version, "world_size",
                              &snapshot->world_size, "launched", &snapshot->launched, "ranks", &ranks) &&
                 version == SNAPSHOT_VERSION && within(snapshot->world_size, 0, JOB_MAX_RANKS + 1) &&
                 within(snapshot->launched, 0, snapshot->world_size + 1);
    for (size_t i = 0; valid && i < json_array_size(ranks); i++) {
        struct wait_rank rank;
        valid = wait_rank_from_json(&rank, json_array_get(ranks, i)) && !snapshot_rank(snapshot, rank.rank);
        if (valid)
            *snapshot_add_rank(snapshot, rank.rank) = rank;
        else
            wait_rank_free(&rank);
    }
    if (!valid)
        snapshot_free(snapshot);
    return valid;
}

void snapshot_write(const struct snapshot *snapshot, FILE *out)
{
    json_t *json = snapshot_to_json(snapshot);

    json_dumpf(json, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(json);
}

/* Blanks, and the mark that some editors put before UTF-8. */
static bool skip_to_text(FILE *in)
{
    int next;

    while ((next = fgetc(in)) != EOF && next && strchr(" \t\r\n\xef\xbb\xbf", next))
        ;
    return next != EOF && ungetc(next, in) != EOF;
}

bool snapshots_read(struct snapshots *snapshots, FILE *in)
{
    bool valid = false;

    while (skip_to_text(in)) {
        json_t *json = json_loadf(in, JSON_DISABLE_EOF_CHECK, NULL);
        struct snapshot part;
        valid = snapshot_from_json(&part, json);
        json_decref(json);
        if (!valid)
            break;
        snapshots_join(snapshots, &part);
    }
    return valid;
}
