/* Writes Protocol Buffers' wire format, of which Perfetto's traces need three field types. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

/* All zeroes is an empty message. */
struct proto {
    unsigned char *at;
    size_t count, capacity;
};

static inline unsigned char *proto_room(struct proto *message, size_t bytes)
{
    if (message->count + bytes > message->capacity) {
        message->capacity = 2 * (message->count + bytes);
        message->at = alloc_resize(message->at, message->capacity, 1);
    }
    return message->at + message->count;
}

static inline void proto_varint(struct proto *message, uint64_t value)
{
    unsigned char *at = proto_room(message, 10);

    for (; value > 127; value >>= 7)
        *at++ = (unsigned char)(value | 128);
    *at++ = (unsigned char)value;
    message->count = (size_t)(at - message->at);
}

static inline void proto_number(struct proto *message, unsigned field, uint64_t value)
{
    proto_varint(message, field << 3);
    proto_varint(message, value);
}

static inline void proto_fixed64(struct proto *message, unsigned field, uint64_t value)
{
    proto_varint(message, field << 3 | 1);
    for (int shift = 0; shift < 64; shift += 8, message->count++)
        *proto_room(message, 1) = (unsigned char)(value >> shift);
}

static inline void proto_bytes(struct proto *message, unsigned field, const void *data, size_t bytes)
{
    proto_varint(message, field << 3 | 2);
    proto_varint(message, bytes);
    if (bytes)
        memcpy(proto_room(message, bytes), data, bytes);
    message->count += bytes;
}

/* Moves inner into message, and leaves it empty for the next use. */
static inline void proto_nest(struct proto *message, unsigned field, struct proto *inner)
{
    proto_bytes(message, field, inner->at, inner->count);
    inner->count = 0;
}
