/* The body of an event chunk. Each event is stored as its difference from an earlier one of that chunk. */
#pragma once

#include "base/map.h"
#include "event/event.h"
#include "store/bytes.h"

/* Like values lie together, because they compress better so. */
enum event_stream {
    STREAM_BASES,
    STREAM_CHANGES,
    STREAM_IDS,
    STREAM_TIMES,
    STREAM_DURATIONS,
    STREAM_COUNT
};

/* Where one rank's calls, or its events of one other kind, have got to. */
struct event_lane {
    uint64_t clock_ns, id;
    bool after_done;
};

/* What encoder and decoder both remember. */
struct event_history {
    VEC(struct mpitrace_event) slots;   /* the latest event of each place in the program */
    VEC(struct mpitrace_event) pending; /* a ring of the latest non-blocking calls */
    uint64_t pending_count;
    struct mpitrace_event last;
    VEC(struct event_lane) lanes;
    struct map lane_index;
    uint64_t lane_key, lane; /* the entry of lane_index that was last used */
};

/* Each starts as all zeroes. */
struct event_encoder {
    struct event_history history;
    struct map slot_index;
    uint16_t pending_index[1 << 13];      /* by hash: where in the ring a call probably is */
    struct bytes parts[1 + STREAM_COUNT]; /* the streams' lengths, then the streams */
    uint32_t event_count, rank_limit;
};

struct event_decoder {
    struct event_history history;
    struct cursor streams[STREAM_COUNT];
    bool failed;
};

/* The event's rank must be at least 0. True when the chunk is full, and must be finished. */
bool event_encoder_add(struct event_encoder *encoder, const struct mpitrace_event *event);
/* After this, parts are the chunk's body. */
void event_encoder_finish(struct event_encoder *encoder);
/* Finishes, and puts the body in one piece in place of out's contents. */
void event_encoder_take_body(struct event_encoder *encoder, struct bytes *out);
void event_encoder_reset(struct event_encoder *encoder);
void event_encoder_free(struct event_encoder *encoder);

/* body must stay while events are taken. */
void event_decoder_start(struct event_decoder *decoder, const struct bytes *body);
/* False at the end, and with failed set if the body makes no sense. The event's values are not checked. */
bool event_decoder_next(struct event_decoder *decoder, struct mpitrace_event *event);
void event_decoder_free(struct event_decoder *decoder);
