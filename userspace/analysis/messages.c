#include "analysis/messages.h"

#define LEAST_SWEEP 4096
#define MOST_CANDIDATES 1024
#define NO_MESSAGE (MPITRACE_CANCELLED | MPITRACE_FAILED)

/* The sends and receives of one communicator, source, destination and tag. */
struct channel {
    struct end_queue sends, recvs;
    uint32_t send_epoch, recv_epoch; /* in which the order was last known */
    bool shaken;                     /* the order must be found again */
    bool inexact, stalled;
    int32_t src, dst, tag;
    uint64_t key;
    struct channel *next; /* with the same destination */
    /* For each role, the one that was posted to after it last time. */
    struct channel *followers[2];
};

struct inbox {
    struct channel *channels;
    struct end_queue wildcards; /* receives whose channel is not known yet */
};

struct messages {
    struct lanes *lanes;
    struct message_hooks hooks;
    struct pool pool;
    struct map channels;
    struct channel *last[2]; /* that was posted to, for each role */
    VEC(struct inbox) inboxes;
    VEC(struct channel *) stalled;
    size_t unknown; /* wildcards that have ended without a source or tag */
    size_t sweep_at;
};

struct messages *messages_new(struct lanes *lanes, struct message_hooks hooks)
{
    struct messages *messages = alloc_zeroed(1, sizeof *messages);

    *messages = (struct messages){.lanes = lanes, .hooks = hooks, .sweep_at = LEAST_SWEEP};
    return messages;
}

void messages_free(struct messages *messages)
{
    pool_free(&messages->pool);
    map_free(&messages->channels);
    free(messages->inboxes.at);
    free(messages->stalled.at);
    free(messages);
}

/* Partitioned messages match only each other. */
static uint64_t key_of(const struct messages *messages, const struct end *end)
{
    uint64_t key = messages->lanes->job->comms.at[end->comm].key;

    return key && (end->operation == FN_Psend_init || end->operation == FN_Precv_init) ? ~key : key;
}

static uint64_t hash_of(uint64_t key, int32_t src, int32_t dst, int32_t tag)
{
    return map_mix(map_mix(key, (uint32_t)tag), table_key((uint32_t)src, (uint32_t)dst));
}

static struct channel *find_channel(struct messages *messages, uint64_t key, int32_t src, int32_t dst,
                                    int32_t tag)
{
    uint64_t hash = hash_of(key, src, dst, tag);
    struct channel *channel = map_get_pointer(&messages->channels, hash);

    if (!channel) {
        struct inbox *inbox = TABLE_AT(messages->inboxes, dst);
        channel = pool_take(&messages->pool, sizeof *channel);
        *channel = (struct channel){
            .inexact = !key, .src = src, .dst = dst, .tag = tag, .key = key, .next = inbox->channels};
        inbox->channels = channel;
        map_put_pointer(&messages->channels, hash, channel);
    }
    return channel;
}

/* Programs repeat themselves, and with many ranks each look into the map misses the cache. */
static struct channel *channel_of(struct messages *messages, const struct end *end)
{
    bool sends = end->role == MPITRACE_SEND;
    int32_t src = sends ? end->rank : end->peer, dst = sends ? end->peer : end->rank;
    uint64_t key = key_of(messages, end);
    struct channel *last = messages->last[sends], *channel = last ? last->followers[sends] : NULL;

    if (!channel || channel->src != src || channel->dst != dst || channel->tag != end->tag ||
        channel->key != key) {
        channel = find_channel(messages, key, src, dst, end->tag);
        if (last)
            last->followers[sends] = channel;
    }
    __builtin_prefetch(channel->followers[sends]);
    return messages->last[sends] = channel;
}

static void give_up(struct messages *messages, struct end *end)
{
    bool no_message = end->probe || end->flags & NO_MESSAGE ||
                      (end->role == MPITRACE_RECV && end->flags & (MPITRACE_LEAKED | MPITRACE_IN_PROGRESS));

    messages->lanes->counts->unmatched += !no_message && end_is_shown(messages->lanes, end);
    if (end->role == MPITRACE_RECV && !no_message && (end->peer < 0 || end->tag < 0))
        messages->lanes->of.at[end->rank].doubtful = true;
    /* How long it waited is unknown, but the call's time excuses the rank when it is late itself. */
    if (end->peer >= 0 && !lanes_trace(messages->lanes, end->peer) && !(end->flags & NO_MESSAGE))
        end->need.last = (struct arrival){NEVER, 0, (uint32_t)end->peer, FN_NONE};
    end_settle(messages->lanes, end);
}

static bool could_take(const struct messages *messages, const struct end *wildcard,
                       const struct channel *channel)
{
    return (wildcard->peer < 0 || wildcard->peer == channel->src) &&
           (wildcard->tag < 0 || wildcard->tag == channel->tag) && key_of(messages, wildcard) == channel->key;
}

static bool is_behind_wildcard(const struct messages *messages, const struct channel *channel)
{
    const struct end *other = messages->inboxes.at[channel->dst].wildcards.first;

    for (; other && other->order < channel->recvs.first->order; other = other->next)
        if (could_take(messages, other, channel))
            return true;
    return false;
}

/* The latest time, on the sender's clock, at which the receive's message can have been sent. */
static int64_t deadline(const struct messages *messages, const struct channel *channel,
                        const struct end *recv)
{
    return recv->done_ns + MAX(clock_error_between(messages->lanes->job, channel->src, channel->dst), 0);
}

static bool sizes_agree(const struct messages *messages, const struct end *send, const struct end *recv)
{
    if (send->bytes < 0 || recv->bytes < 0 || send->bytes == recv->bytes)
        return true;
    /* These may hold the size of the buffer. */
    return send->bytes < recv->bytes &&
           (messages->lanes->job->flags & JOB_FROM_TEXT ||
            recv->flags & (MPITRACE_UNSEEN | MPITRACE_INFERRED | MPITRACE_UNRESOLVED | MPITRACE_BOUNDED |
                           MPITRACE_IN_PROGRESS));
}

static void pair(struct messages *messages, struct channel *channel)
{
    struct end *send = channel->sends.first, *recv = end_queue_pop(&channel->recvs);
    bool by_time = channel->inexact || send->epoch || recv->epoch;
    bool timed = !(recv->flags & (MPITRACE_UNSEEN | MPITRACE_BOUNDED | MPITRACE_IN_PROGRESS));

    recv->need.kind = WAIT_LATE_SENDER;
    recv->need.awaited = end_arrival(send);
    if (recv->probe) {
        end_settle(messages->lanes, recv);
        return;
    }
    end_queue_pop(&channel->sends);
    send->need.kind = WAIT_LATE_RECEIVER;
    send->need.awaited = end_arrival(recv);
    /* A message that lay ready before its receive was posted tells nothing of the link. */
    if (timed && (recv->enter_ns <= send->enter_ns || recv->enter_ns < send->exit_ns))
        recv->transfer_ns = MAX(send->enter_ns, recv->enter_ns);
    messages->hooks.matched(messages->hooks.context, send, recv, by_time);
    recv->bytes = send->bytes >= 0 ? send->bytes : recv->bytes;
    end_settle(messages->lanes, send);
    end_settle(messages->lanes, recv);
}

static bool follows_in_order(const struct messages *messages, const struct channel *channel)
{
    const struct end *send = channel->sends.first, *recv = channel->recvs.first;

    if (channel->shaken || send->epoch != channel->send_epoch || recv->epoch != channel->recv_epoch)
        return false;
    return (!send->epoch && !recv->epoch && !channel->inexact) || sizes_agree(messages, send, recv);
}

/* Settles the first receive by time. All the sends that it could have taken are there. */
static void find_order(struct messages *messages, struct channel *channel)
{
    struct end *recv = channel->recvs.first, *found = NULL;
    int64_t latest_ns = deadline(messages, channel, recv);
    size_t candidates = 0;

    for (struct end *send = channel->sends.first; send && send->enter_ns <= latest_ns; send = send->next) {
        candidates++;
        if (!(send->flags & NO_MESSAGE) && sizes_agree(messages, send, recv))
            found = send;
    }
    if (!found || recv->probe) {
        for (; candidates > MOST_CANDIDATES && !recv->probe; candidates--)
            give_up(messages, end_queue_pop(&channel->sends));
        give_up(messages, end_queue_pop(&channel->recvs));
        return;
    }
    while (channel->sends.first != found)
        give_up(messages, end_queue_pop(&channel->sends));
    channel->send_epoch = found->epoch;
    channel->recv_epoch = recv->epoch;
    channel->shaken = false;
    channel->inexact = true;
    pair(messages, channel);
}

static bool is_too_late(const struct messages *messages, const struct channel *channel)
{
    const struct end *send = channel->sends.first, *recv = channel->recvs.first;

    if (send->enter_ns <= recv->done_ns || recv->flags & (MPITRACE_UNSEEN | MPITRACE_IN_PROGRESS))
        return false;
    /* With nothing missing the order is certain, whatever the clocks say. */
    if (!send->epoch && !recv->epoch && !channel->inexact)
        return false;
    return send->enter_ns > deadline(messages, channel, recv);
}

static void stall(struct messages *messages, struct channel *channel)
{
    if (!channel->stalled)
        *VEC_PUSH(messages->stalled) = channel;
    channel->stalled = true;
}

static void advance(struct messages *messages, struct channel *channel, bool force)
{
    const struct lane *sender = &messages->lanes->of.at[channel->src];

    for (struct end *recv; (recv = channel->recvs.first) && recv->done_ns != NEVER;) {
        const struct end *send = channel->sends.first;
        if (recv->flags & NO_MESSAGE || (send && send->flags & NO_MESSAGE)) {
            give_up(messages, end_queue_pop(recv->flags & NO_MESSAGE ? &channel->recvs : &channel->sends));
            continue;
        }
        if (is_behind_wildcard(messages, channel)) {
            if (!force)
                return stall(messages, channel);
            channel->shaken |= !channel->inexact;
        }
        if (send && follows_in_order(messages, channel)) {
            if (is_too_late(messages, channel))
                give_up(messages, end_queue_pop(&channel->recvs));
            else
                pair(messages, channel);
        } else if (!send && !sender->epoch && !recv->epoch && !channel->shaken) {
            return;
        } else if (force || sender->finished || sender->reached_ns > deadline(messages, channel, recv)) {
            find_order(messages, channel);
        } else {
            return stall(messages, channel);
        }
    }
}

static void insert_receive(struct messages *messages, struct end *recv)
{
    struct channel *channel = recv->channel = channel_of(messages, recv);
    struct end **link = &channel->recvs.first;

    if (!*link || channel->recvs.last->order < recv->order) {
        end_queue_push(&channel->recvs, recv);
    } else {
        while ((*link)->order < recv->order)
            link = &(*link)->next;
        recv->next = *link;
        *link = recv;
    }
    advance(messages, channel, false);
}

static void unlink_wildcard(struct end_queue *queue, struct end *before, struct end *end)
{
    *(before ? &before->next : &queue->first) = end->next;
    if (queue->last == end)
        queue->last = before;
    end->wildcard = false;
}

static bool is_unknown(const struct end *recv)
{
    return recv->peer < 0 || recv->tag < 0;
}

void messages_post(struct messages *messages, struct end *end)
{
    if (end->role == MPITRACE_RECV && is_unknown(end) && !end->probe) {
        end->wildcard = true;
        messages->unknown += end->done_ns != NEVER;
        end_queue_push(&TABLE_AT(messages->inboxes, end->rank)->wildcards, end);
    } else if (!lanes_trace(messages->lanes, end->peer) || end->tag < 0) {
        give_up(messages, end);
    } else if (end->role == MPITRACE_RECV) {
        insert_receive(messages, end);
    } else {
        struct channel *channel = channel_of(messages, end);
        end_queue_push(&channel->sends, end);
        advance(messages, channel, false);
    }
}

void messages_done(struct messages *messages, struct end *end)
{
    if (end->settled) {
        /* A send that was cancelled after all has taken another's receive. */
        if (end->role == MPITRACE_SEND && end->flags & NO_MESSAGE && end->need.kind)
            channel_of(messages, end)->shaken = true;
    } else if (!end->wildcard) {
        if (end->role == MPITRACE_RECV)
            advance(messages, end->channel, false);
    } else if (is_unknown(end) && !(end->flags & NO_MESSAGE)) {
        messages->unknown++;
    } else {
        struct end_queue *queue = &messages->inboxes.at[end->rank].wildcards;
        struct end *before = NULL;
        for (struct end *other = queue->first; other != end; other = other->next)
            before = other;
        unlink_wildcard(queue, before, end);
        if (end->flags & NO_MESSAGE || !lanes_trace(messages->lanes, end->peer))
            give_up(messages, end);
        else
            insert_receive(messages, end);
    }
}

/* The first send that no receive posted before recv will take. */
static const struct end *first_free_send(const struct channel *channel, const struct end *recv)
{
    const struct end *send = channel->sends.first, *other = channel->recvs.first;

    while (send && (send->flags & NO_MESSAGE || (other && other->order < recv->order))) {
        if (send->flags & NO_MESSAGE) {
            send = send->next;
            continue;
        }
        send = other->probe || other->flags & NO_MESSAGE ? send : send->next;
        other = other->next;
    }
    return send;
}

/* A receive that never learned its source or tag takes the earliest send that it could have got. */
static void infer_source(struct messages *messages, struct end *recv)
{
    struct channel *best = NULL;
    int64_t best_ns = NEVER;
    size_t candidates = 0;

    for (struct channel *channel = messages->inboxes.at[recv->rank].channels; channel;
         channel = channel->next) {
        if (!channel->sends.first || !could_take(messages, recv, channel))
            continue;
        const struct end *send = first_free_send(channel, recv);
        if (!send || send->enter_ns > deadline(messages, channel, recv) || !sizes_agree(messages, send, recv))
            continue;
        candidates++;
        best = send->enter_ns < best_ns ? channel : best;
        best_ns = MIN(best_ns, send->enter_ns);
    }
    if (!best)
        return give_up(messages, recv);
    /* One sender's messages cannot overtake each other, but among senders it is a guess. */
    best->inexact |= candidates > 1 && recv->peer < 0;
    recv->flags |= MPITRACE_UNRESOLVED;
    recv->peer = best->src;
    recv->tag = best->tag;
    insert_receive(messages, recv);
}

static void infer_sources(struct messages *messages, int64_t reached_ns)
{
    for (size_t rank = 0; rank < messages->inboxes.count && messages->unknown; rank++) {
        struct end_queue *queue = &messages->inboxes.at[rank].wildcards;
        for (struct end *before = NULL, *recv = queue->first, *next; recv; recv = next) {
            next = recv->next;
            if (recv->done_ns == NEVER) {
                before = recv;
                continue;
            }
            if (recv->done_ns >= reached_ns)
                break;
            unlink_wildcard(queue, before, recv);
            messages->unknown--;
            infer_source(messages, recv);
        }
    }
}

/* A program that counts its tags up would otherwise fill the memory with channels. */
static void sweep(struct messages *messages)
{
    memset(messages->last, 0, sizeof messages->last);
    for (size_t rank = 0; rank < messages->inboxes.count; rank++) {
        for (struct channel **link = &messages->inboxes.at[rank].channels, *channel; (channel = *link);) {
            if (channel->sends.first || channel->recvs.first || channel->stalled || channel->shaken) {
                memset(channel->followers, 0, sizeof channel->followers);
                link = &channel->next;
                continue;
            }
            *link = channel->next;
            map_remove(&messages->channels, hash_of(channel->key, channel->src, channel->dst, channel->tag));
            pool_give(&messages->pool, channel, sizeof *channel);
        }
    }
    messages->sweep_at = 2 * messages->pool.live + LEAST_SWEEP;
}

size_t messages_retry(struct messages *messages, int64_t reached_ns, bool force)
{
    infer_sources(messages, force ? NEVER : reached_ns);

    __typeof__(messages->stalled) stalled = messages->stalled;
    messages->stalled = (__typeof__(stalled)){0};
    for (size_t i = 0; i < stalled.count; i++) {
        stalled.at[i]->stalled = false;
        advance(messages, stalled.at[i], force);
    }
    free(stalled.at);
    if (messages->pool.live > messages->sweep_at + 64 * messages->inboxes.count)
        sweep(messages);
    return messages->stalled.count;
}

static void flush_channel(struct messages *messages, struct channel *channel, bool final)
{
    const struct lane *receiver = &messages->lanes->of.at[channel->dst];
    bool certain = final && !receiver->epoch && !receiver->doubtful && !channel->inexact &&
                   !channel->shaken && !channel->recvs.first &&
                   messages->lanes->job->ranks.at[channel->dst].end == RANK_FINALIZED;

    channel->shaken |= channel->sends.first || channel->recvs.first;
    while (channel->sends.first) {
        struct end *send = end_queue_pop(&channel->sends);
        if (certain && !(send->flags & NO_MESSAGE))
            messages->hooks.never_received(messages->hooks.context, send);
        give_up(messages, send);
    }
    while (channel->recvs.first)
        give_up(messages, end_queue_pop(&channel->recvs));
}

void messages_flush(struct messages *messages, bool final)
{
    messages_retry(messages, NEVER, true);
    for (size_t rank = 0; rank < messages->inboxes.count; rank++) {
        struct inbox *inbox = &messages->inboxes.at[rank];
        while (inbox->wildcards.first)
            give_up(messages, end_queue_pop(&inbox->wildcards));
        for (struct channel *channel = inbox->channels; channel; channel = channel->next) {
            flush_channel(messages, channel, final);
            /* The ranks' epochs take over, so that the channel can be swept. */
            channel->shaken = false;
        }
    }
}
