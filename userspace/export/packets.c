#include "export/packets.h"

#include "base/escape.h"

/* Field numbers and values of Perfetto's messages. */
enum {
    TRACE_PACKET = 1
};
enum {
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60
};
enum {
    STATE_CLEARED = 1,
    STATE_NEEDED = 2
};
enum {
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    TRACK_ORDERING = 11,
    TRACK_ORDER = 12
};
enum {
    ORDERING_EXPLICIT = 3
};
enum {
    PROCESS_ID = 1,
    PROCESS_NAME = 6
};
enum {
    COUNTER_UNIT = 3
};
enum {
    UNIT_COUNT = 2,
    UNIT_BYTES = 3
};
enum {
    EVENT_CATEGORY = 3,
    EVENT_ARGUMENT = 4,
    EVENT_TYPE = 9,
    EVENT_NAME = 10,
    EVENT_TRACK = 11,
    EVENT_VALUE = 30,
    EVENT_FLOW = 47,
    EVENT_FLOW_END = 48
};
enum {
    ARGUMENT_KEY = 1,
    ARGUMENT_NUMBER = 4,
    ARGUMENT_TEXT = 17
};
enum {
    TABLE_CATEGORIES = 1,
    TABLE_NAMES = 2,
    TABLE_KEYS = 3,
    TABLE_TEXTS = 29
};
enum {
    ENTRY_NUMBER = 1,
    ENTRY_TEXT = 2
};

void packets_free(struct packets *self)
{
    free(self->event.at);
    free(self->interned.at);
    free(self->packet.at);
    free(self->small.at);
    map_free(&self->texts);
}

static void put_text(struct proto *message, unsigned field, const char *text)
{
    char printable[8192];

    escape_terminal(text, printable, sizeof printable);
    proto_bytes(message, field, printable, strlen(printable));
}

static void write_packet(struct packets *self)
{
    proto_number(&self->packet, PACKET_SEQUENCE, 1);
    proto_number(&self->packet, PACKET_FLAGS, self->begun ? STATE_NEEDED : STATE_CLEARED);
    proto_nest(&self->small, TRACE_PACKET, &self->packet);
    fwrite_unlocked(self->small.at, 1, self->small.count, self->out);
    self->small.count = 0;
    self->begun = true;
}

uint64_t packets_track(struct packets *self, enum packet_track_type type, uint64_t parent, const char *name,
                       int order)
{
    struct proto track = {0};

    proto_number(&track, TRACK_UUID, ++self->tracks);
    if (parent)
        proto_number(&track, TRACK_PARENT, parent);
    put_text(&track, TRACK_NAME, name);
    proto_number(&track, TRACK_ORDERING, ORDERING_EXPLICIT);
    proto_number(&track, TRACK_ORDER, (uint64_t)order);
    if (type == PROCESS_TRACK) {
        proto_number(&self->small, PROCESS_ID, (uint64_t)order + 1);
        put_text(&self->small, PROCESS_NAME, name);
        proto_nest(&track, TRACK_PROCESS, &self->small);
    } else if (type != PLAIN_TRACK) {
        proto_number(&self->small, COUNTER_UNIT, type == BYTES_TRACK ? UNIT_BYTES : UNIT_COUNT);
        proto_nest(&track, TRACK_COUNTER, &self->small);
    }
    proto_nest(&self->packet, PACKET_TRACK, &track);
    free(track.at);
    write_packet(self);
    return self->tracks;
}

/* A text is written once, with the first event that needs it. */
static uint64_t intern(struct packets *self, unsigned table, const char *text)
{
    uint64_t key = map_mix(table, 0);

    for (size_t left = strlen(text), at = 0; left;) {
        uint64_t word = 0;
        size_t bytes = left < sizeof word ? left : sizeof word;
        memcpy(&word, text + at, bytes);
        key = map_mix(key, word);
        at += bytes;
        left -= bytes;
    }
    uint64_t number = map_get(&self->texts, key);

    if (!number) {
        map_put(&self->texts, key, number = self->texts.count + 1);
        proto_number(&self->small, ENTRY_NUMBER, number);
        put_text(&self->small, ENTRY_TEXT, text);
        proto_nest(&self->interned, table, &self->small);
    }
    return number;
}

void packets_name(struct packets *self, const char *category, const char *name)
{
    proto_number(&self->event, EVENT_CATEGORY, intern(self, TABLE_CATEGORIES, category));
    proto_number(&self->event, EVENT_NAME, intern(self, TABLE_NAMES, name));
}

static void put_argument(struct packets *self, const char *key, unsigned field, uint64_t value)
{
    uint64_t number = intern(self, TABLE_KEYS, key);

    proto_number(&self->small, ARGUMENT_KEY, number);
    proto_number(&self->small, field, value);
    proto_nest(&self->event, EVENT_ARGUMENT, &self->small);
}

void packets_number(struct packets *self, const char *key, int64_t value)
{
    put_argument(self, key, ARGUMENT_NUMBER, (uint64_t)value);
}

void packets_text(struct packets *self, const char *key, const char *value)
{
    put_argument(self, key, ARGUMENT_TEXT, intern(self, TABLE_TEXTS, value));
}

void packets_flow(struct packets *self, uint64_t flow, bool ends)
{
    proto_fixed64(&self->event, ends ? EVENT_FLOW_END : EVENT_FLOW, flow);
}

void packets_value(struct packets *self, int64_t value)
{
    proto_number(&self->event, EVENT_VALUE, (uint64_t)value);
}

void packets_event(struct packets *self, enum packet_type type, uint64_t track, uint64_t time_ns)
{
    proto_number(&self->event, EVENT_TYPE, type);
    proto_number(&self->event, EVENT_TRACK, track);
    proto_number(&self->packet, PACKET_TIME, time_ns);
    if (self->interned.count)
        proto_nest(&self->packet, PACKET_INTERNED, &self->interned);
    proto_nest(&self->packet, PACKET_EVENT, &self->event);
    write_packet(self);
}
