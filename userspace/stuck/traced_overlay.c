/* From outside one sees which requests are unfinished; the tracer knows whom they are for. */
#include <string.h>

#include "stuck/graph.h"
#include "stuck/traced.h"

static void replace_text(char **text, const char *with)
{
    free(*text);
    *text = with ? alloc_string(with) : NULL;
}

static uint32_t adopt_comm(struct wait_rank *rank, const struct wait_rank *traced, uint32_t theirs)
{
    const struct wait_comm *from = graph_comm(traced, theirs);
    uint32_t index = wait_rank_comm(rank, from->handle);
    struct wait_comm *comm = &rank->comms.at[index];

    if (!index || !from->members.ranges.count)
        return index;
    comm->key = from->key;
    comm->inter = from->inter;
    replace_text(&comm->name, from->name);
    comm->members.ranges.count = 0;
    for (size_t i = 0; i < from->members.ranges.count; i++)
        *VEC_PUSH(comm->members.ranges) = from->members.ranges.at[i];
    return index;
}

static size_t count_kind(const struct wait_messages *messages, enum wait_kind kind, bool with_arrivals)
{
    size_t count = 0;

    for (size_t i = 0; i < messages->list.count; i++)
        count += messages->list.at[i].kind == kind && (with_arrivals || !messages->list.at[i].may_be_arrival);
    return count;
}

static bool is_clear(const struct wait_messages *messages)
{
    for (size_t i = 0; i < messages->list.count; i++)
        if (messages->list.at[i].peer == WAIT_UNKNOWN)
            return false;
    return true;
}

static bool may_be_unfinished(const struct wait_rank *rank, const struct wait_message *message)
{
    return !rank->pending_known || message->kind == WAIT_OTHER ||
           count_kind(&rank->pending, message->kind, true);
}

static void adopt_message(struct wait_messages *messages, struct wait_rank *rank,
                          const struct wait_rank *traced, struct wait_message message)
{
    message.comm = adopt_comm(rank, traced, message.comm);
    *VEC_PUSH(messages->list) = message;
}

static void overlay_thread(struct wait_rank *rank, struct wait_thread *thread, const struct wait_rank *traced,
                           const struct wait_thread *call)
{
    bool waits = graph_function(call)->class == CLASS_COMPLETE;

    replace_text(&thread->call, call->call);
    thread->state = THREAD_BLOCKED;
    thread->blocked_ns = call->blocked_ns;
    /* A return probe hides the caller from the stack. */
    if (!thread->file) {
        replace_text(&thread->symbol, call->symbol);
        replace_text(&thread->file, call->file);
        thread->line = call->line;
    }
    if (call->comm) {
        thread->comm = adopt_comm(rank, traced, call->comm);
        thread->root = call->root;
        thread->little_data = call->little_data;
    }
    for (size_t i = 0; i < call->awaited.list.count; i++)
        adopt_comm(rank, traced, call->awaited.list.at[i].comm);
    if (thread->awaited.list.count && is_clear(&thread->awaited))
        return;
    thread->awaited.list.count = 0;
    for (size_t i = 0; i < call->awaited.list.count; i++)
        if (!waits || may_be_unfinished(rank, &call->awaited.list.at[i]))
            adopt_message(&thread->awaited, rank, traced, call->awaited.list.at[i]);
    thread->partly_done = thread->awaited.list.count > 1;
}

/*
 * The tracer's list takes the place of nameless requests if it accounts for all of them. It lacks buffered
 * sends and freed requests. What a rank has pending beyond it in a collective are that call's steps.
 */
static void overlay_pending(struct wait_rank *rank, const struct wait_rank *traced)
{
    struct wait_messages merged = {0};
    bool replaced[WAIT_RECEIVE + 1] = {false};
    size_t in_calls[WAIT_RECEIVE + 1] = {0};

    for (size_t t = 0; t < rank->threads.count; t++) {
        const struct wait_thread *thread = &rank->threads.at[t];
        if (graph_is_collective(graph_function(thread)))
            in_calls[WAIT_RECEIVE] += rank->pending.list.count;
    }
    for (enum wait_kind kind = WAIT_SEND; kind <= WAIT_RECEIVE; kind++)
        replaced[kind] = count_kind(&rank->pending, kind, false) <=
                         count_kind(&traced->pending, kind, true) + in_calls[kind];
    for (size_t i = 0; i < rank->pending.list.count; i++)
        if (!replaced[rank->pending.list.at[i].kind])
            *VEC_PUSH(merged.list) = rank->pending.list.at[i];
    for (size_t i = 0; i < traced->pending.list.count; i++)
        if (may_be_unfinished(rank, &traced->pending.list.at[i]))
            adopt_message(&merged, rank, traced, traced->pending.list.at[i]);
    VEC_FREE(rank->pending.list);
    rank->pending = merged;
    rank->pending_known = true;
}

void traced_overlay(struct wait_rank *rank, const struct wait_rank *traced, int64_t since_ns)
{
    bool steady = traced->threads.count > 0;

    if (traced->pid != rank->pid)
        return;
    for (size_t c = 0; c < traced->threads.count; c++) {
        const struct wait_thread *call = &traced->threads.at[c];
        steady &= call->blocked_ns >= since_ns;
        for (size_t t = 0; t < rank->threads.count && call->blocked_ns >= since_ns; t++) {
            struct wait_thread *thread = &rank->threads.at[t];
            if (thread->tid == call->tid && thread->state >= THREAD_INSIDE)
                overlay_thread(rank, thread, traced, call);
        }
    }
    if (steady && traced->pending_known && !(rank->pending_known && is_clear(&rank->pending)))
        overlay_pending(rank, traced);
}
