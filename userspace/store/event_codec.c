#include "store/event_codec.h"

#include "event/request_key.h"

#define MAX_SLOTS 4096
#define PENDING_RING 1024
#define MAX_EVENTS 32768
#define FULL_BYTES (192 << 10)

/* In the order of their bits in the mask of changes: the restless ones first. Add at the end. */
#define EVENT_FIELDS(FIELD)                                                                                  \
    FIELD(send.count)                                                                                        \
    FIELD(send.bytes)                                                                                        \
    FIELD(recv.count)                                                                                        \
    FIELD(recv.bytes)                                                                                        \
    FIELD(tag)                                                                                               \
    FIELD(part)                                                                                              \
    FIELD(flags)                                                                                             \
    FIELD(src)                                                                                               \
    FIELD(dst)                                                                                               \
    FIELD(gsrc)                                                                                              \
    FIELD(gdst)                                                                                              \
    FIELD(value)                                                                                             \
    FIELD(handle)                                                                                            \
    FIELD(stack)                                                                                             \
    FIELD(comm)                                                                                              \
    FIELD(send.element_bytes)                                                                                \
    FIELD(recv.element_bytes)                                                                                \
    FIELD(role)                                                                                              \
    FIELD(thread)                                                                                            \
    FIELD(operation)                                                                                         \
    FIELD(function)                                                                                          \
    FIELD(site)                                                                                              \
    FIELD(name)                                                                                              \
    FIELD(kind)                                                                                              \
    FIELD(rank)

/* An event's base is 0 for the event before it, which opens a slot; else a slot, or a pending call. */
#define BASE_OF_SLOT(slot) (2 * (slot) + 2)
#define BASE_OF_PENDING(age) (2 * (age) + 1)

static void history_reset(struct event_history *history)
{
    history->slots.count = history->pending.count = history->lanes.count = 0;
    history->pending_count = 0;
    history->last = (struct mpitrace_event){0};
    map_free(&history->lane_index);
}

static void history_free(struct event_history *history)
{
    VEC_FREE(history->slots);
    VEC_FREE(history->pending);
    VEC_FREE(history->lanes);
    map_free(&history->lane_index);
}

static struct event_lane *lane_of(struct event_history *history, const struct mpitrace_event *event)
{
    uint64_t key = (uint64_t)(uint32_t)event->rank << 8 | (event->kind > MPITRACE_DONE ? event->kind : 0);

    if (history->lanes.count && history->lane_key == key)
        return &history->lanes.at[history->lane - 1];
    history->lane_key = key;
    if ((history->lane = map_get(&history->lane_index, key)))
        return &history->lanes.at[history->lane - 1];
    map_put(&history->lane_index, key, history->lane = history->lanes.count + 1);
    struct event_lane *lane = VEC_PUSH(history->lanes);
    lane->clock_ns = (uint64_t)history->last.exit_ns;
    return lane;
}

static bool is_pending(const struct mpitrace_event *event)
{
    return event->kind == MPITRACE_CALL && event->flags & MPITRACE_PENDING;
}

static const struct mpitrace_event *pending_at(const struct event_history *history, uint64_t age)
{
    return &history->pending.at[(history->pending_count - 1 - age) % PENDING_RING];
}

/* What a pending call predicts of its DONE. */
static struct mpitrace_event as_done(const struct mpitrace_event *call)
{
    struct mpitrace_event done = *call;

    done.kind = MPITRACE_DONE;
    done.flags &= ~(uint32_t)MPITRACE_PENDING;
    return done;
}

static void remember(struct event_history *history, struct event_lane *lane, uint64_t base,
                     const struct mpitrace_event *event)
{
    if (!base)
        *VEC_PUSH(history->slots) = *event;
    else if (base % 2 == 0)
        history->slots.at[base / 2 - 1] = *event;
    if (is_pending(event)) {
        if (history->pending.count < PENDING_RING)
            (void)VEC_PUSH(history->pending);
        history->pending.at[history->pending_count++ % PENDING_RING] = *event;
    }
    lane->after_done = event->kind == MPITRACE_DONE;
    lane->clock_ns = (uint64_t)(lane->after_done ? event->done_ns : event->exit_ns);
    if (!lane->after_done && event->id != MPITRACE_NO_ID)
        lane->id = event->id;
    history->last = *event;
}

/* Ids lie near the lane's, and none is code 0. The lane's next id is 2, and the same again is 1. */
static void put_id(struct bytes *out, const struct event_lane *lane, uint64_t id)
{
    uint64_t step = id - lane->id;

    bytes_put_signed(out, id == MPITRACE_NO_ID ? 0 : step + ((int64_t)step >= 0));
}

static uint64_t take_id(struct cursor *in, const struct event_lane *lane)
{
    uint64_t code = cursor_signed(in);

    return code ? lane->id + code - ((int64_t)code > 0) : MPITRACE_NO_ID;
}

static size_t pending_hash(const struct mpitrace_event *event)
{
    return event_request_key(event) % COUNT_OF(((struct event_encoder *)0)->pending_index);
}

/* The base for a DONE whose call is still in the ring, or 0. */
static uint64_t find_call(const struct event_encoder *encoder, const struct mpitrace_event *done)
{
    uint64_t age =
        (encoder->history.pending_count - encoder->pending_index[pending_hash(done)]) % PENDING_RING;

    if (age >= encoder->history.pending.count)
        return 0;
    const struct mpitrace_event *call = pending_at(&encoder->history, age);
    bool same = call->rank == done->rank && call->id == done->id && call->enter_ns == done->enter_ns &&
                call->exit_ns == done->exit_ns;
    return same ? BASE_OF_PENDING(age) : 0;
}

static uint64_t find_slot(struct event_encoder *encoder, const struct mpitrace_event *event)
{
    uint64_t key = map_mix((uint64_t)event->rank << 32 | (uint32_t)event->function << 8 | event->kind,
                           (uint64_t)event->name << 32 | event->site);
    uint64_t base = map_get(&encoder->slot_index, key);

    if (!base)
        map_put(&encoder->slot_index, key, BASE_OF_SLOT(encoder->history.slots.count));
    return base;
}

static void put_changes(struct bytes *out, const struct mpitrace_event *base,
                        const struct mpitrace_event *event)
{
    uint64_t differences[64], mask = 0;
    unsigned bit = 0, count = 0;

#define FIELD(name)                                                                                          \
    if (event->name != base->name) {                                                                         \
        mask |= 1ULL << bit;                                                                                 \
        differences[count++] = (uint64_t)event->name - (uint64_t)base->name;                                 \
    }                                                                                                        \
    bit++;
    EVENT_FIELDS(FIELD)
#undef FIELD
    bytes_put_unsigned(out, mask);
    for (unsigned i = 0; i < count; i++)
        bytes_put_signed(out, differences[i]);
}

static void take_changes(struct cursor *in, struct mpitrace_event *event)
{
#define FIELD(name) {offsetof(struct mpitrace_event, name), sizeof event->name},
    static const struct {
        uint8_t offset, bytes;
    } places[] = {EVENT_FIELDS(FIELD)};
#undef FIELD

    for (uint64_t mask = cursor_unsigned(in); mask; mask &= mask - 1) {
        size_t bit = (size_t)__builtin_ctzll(mask);
        uint64_t change = cursor_signed(in);
        if (bit >= COUNT_OF(places)) /* a field of a later release */
            continue;
        void *field = (char *)event + places[bit].offset;
        if (places[bit].bytes == 4)
            *(uint32_t *)field += (uint32_t)change;
        else if (places[bit].bytes == 8)
            *(uint64_t *)field += change;
        else if (places[bit].bytes == 2)
            *(uint16_t *)field += (uint16_t)change;
        else
            *(uint8_t *)field += (uint8_t)change;
    }
}

bool event_encoder_add(struct event_encoder *encoder, const struct mpitrace_event *event)
{
    struct event_history *history = &encoder->history;
    struct bytes *streams = encoder->parts + 1;
    struct event_lane *lane = lane_of(history, event);
    uint64_t base = event->kind == MPITRACE_DONE ? find_call(encoder, event) : 0;

    if (base) {
        struct mpitrace_event predicted = as_done(pending_at(history, base / 2));
        put_changes(&streams[STREAM_CHANGES], &predicted, event);
    } else {
        base = find_slot(encoder, event);
        put_changes(&streams[STREAM_CHANGES], base ? &history->slots.at[base / 2 - 1] : &history->last,
                    event);
        put_id(&streams[STREAM_IDS], lane, event->id);
        /* The call after a DONE is the one that completed it, and so ends at the lane's time. */
        bytes_put_signed(&streams[STREAM_TIMES],
                         (uint64_t)(lane->after_done ? event->exit_ns : event->enter_ns) - lane->clock_ns);
        bytes_put_signed(&streams[STREAM_DURATIONS], (uint64_t)event->exit_ns - (uint64_t)event->enter_ns);
    }
    bytes_put_unsigned(&streams[STREAM_BASES], base);
    if (event->kind == MPITRACE_DONE) {
        put_id(&streams[STREAM_IDS], lane, event->done_id);
        bytes_put_signed(&streams[STREAM_TIMES], (uint64_t)event->done_ns - lane->clock_ns);
    }
    remember(history, lane, base, event);
    if (is_pending(event))
        encoder->pending_index[pending_hash(event)] = (uint16_t)history->pending_count;
    if ((uint32_t)event->rank >= encoder->rank_limit)
        encoder->rank_limit = (uint32_t)event->rank + 1;

    size_t bytes = 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        bytes += streams[i].count;
    return ++encoder->event_count >= MAX_EVENTS || bytes >= FULL_BYTES || history->slots.count >= MAX_SLOTS;
}

void event_encoder_finish(struct event_encoder *encoder)
{
    encoder->parts[0].count = 0;
    for (int i = 0; i < STREAM_COUNT; i++)
        bytes_put_unsigned(&encoder->parts[0], encoder->parts[1 + i].count);
}

void event_encoder_take_body(struct event_encoder *encoder, struct bytes *out)
{
    size_t bytes = 0;

    event_encoder_finish(encoder);
    for (size_t i = 0; i < COUNT_OF(encoder->parts); i++)
        bytes += encoder->parts[i].count;
    out->count = 0;
    bytes_reserve(out, bytes);
    for (size_t i = 0; i < COUNT_OF(encoder->parts); i++)
        bytes_put(out, encoder->parts[i].at, encoder->parts[i].count);
}

void event_encoder_reset(struct event_encoder *encoder)
{
    history_reset(&encoder->history);
    map_free(&encoder->slot_index);

    for (size_t i = 0; i < COUNT_OF(encoder->parts); i++)
        encoder->parts[i].count = 0;
    encoder->event_count = encoder->rank_limit = 0;
}

void event_encoder_free(struct event_encoder *encoder)
{
    event_encoder_reset(encoder);
    history_free(&encoder->history);
    for (size_t i = 0; i < COUNT_OF(encoder->parts); i++)
        VEC_FREE(encoder->parts[i]);
}

void event_decoder_start(struct event_decoder *decoder, const struct bytes *body)
{
    struct cursor in = cursor_over(body);
    uint64_t lengths[STREAM_COUNT];

    history_reset(&decoder->history);
    for (int i = 0; i < STREAM_COUNT; i++)
        lengths[i] = cursor_unsigned(&in);
    for (int i = 0; i < STREAM_COUNT; i++)
        decoder->streams[i] = cursor_take(&in, lengths[i]);
    decoder->failed = in.failed;
}

static bool copy_base(const struct event_history *history, uint64_t base, struct mpitrace_event *event)
{
    if (!base && history->slots.count < MAX_SLOTS)
        *event = history->last;
    else if (base % 2 && base / 2 < history->pending.count)
        *event = as_done(pending_at(history, base / 2));
    else if (base % 2 == 0 && base / 2 - 1 < history->slots.count)
        *event = history->slots.at[base / 2 - 1];
    else
        return false;
    return true;
}

bool event_decoder_next(struct event_decoder *decoder, struct mpitrace_event *event)
{
    struct event_history *history = &decoder->history;
    struct cursor *streams = decoder->streams;

    if (decoder->failed || !cursor_left(&streams[STREAM_BASES]))
        return false;
    uint64_t base = cursor_unsigned(&streams[STREAM_BASES]);
    if (history->lanes.count > MAX_SLOTS || !copy_base(history, base, event)) {
        decoder->failed = true;
        return false;
    }
    take_changes(&streams[STREAM_CHANGES], event);
    struct event_lane *lane = lane_of(history, event);
    if (base % 2 == 0) {
        event->id = take_id(&streams[STREAM_IDS], lane);
        uint64_t time = lane->clock_ns + cursor_signed(&streams[STREAM_TIMES]);
        uint64_t duration = cursor_signed(&streams[STREAM_DURATIONS]);
        event->enter_ns = (int64_t)(lane->after_done ? time - duration : time);
        event->exit_ns = (int64_t)(lane->after_done ? time : time + duration);
    }
    event->done_ns = 0;
    event->done_id = 0;
    if (event->kind == MPITRACE_DONE) {
        event->done_id = take_id(&streams[STREAM_IDS], lane);
        event->done_ns = (int64_t)(lane->clock_ns + cursor_signed(&streams[STREAM_TIMES]));
    }
    remember(history, lane, base, event);
    for (int i = 0; i < STREAM_COUNT; i++)
        decoder->failed |= streams[i].failed;
    return !decoder->failed;
}

void event_decoder_free(struct event_decoder *decoder)
{
    history_free(&decoder->history);
    *decoder = (struct event_decoder){0};
}
