/* The numbers and texts that recordings are made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/alloc.h"

#define VARINT_MAX_BYTES 10

/* Bytes being written. All zeroes is empty. */
struct bytes {
    uint8_t *at;
    size_t count, capacity;
};

/* Bytes being read. A read past the end gives 0 and sets failed, so that callers check once. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

static inline void bytes_reserve(struct bytes *bytes, size_t more)
{
    if (bytes->at && bytes->capacity - bytes->count >= more)
        return;
    bytes->capacity = bytes->count + bytes->count / 2 + more;
    bytes->at = alloc_resize(bytes->at, bytes->capacity, 1);
}

static inline void bytes_put(struct bytes *bytes, const void *data, size_t count)
{
    bytes_reserve(bytes, count);
    if (count)
        memcpy(bytes->at + bytes->count, data, count);
    bytes->count += count;
}

static inline void bytes_put_unsigned(struct bytes *bytes, uint64_t value)
{
    bytes_reserve(bytes, VARINT_MAX_BYTES);
    uint8_t *out = bytes->at + bytes->count;
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    bytes->count = (size_t)(out - bytes->at);
}

/* Two's complement in an unsigned type, so that differences wrap. */
static inline void bytes_put_signed(struct bytes *bytes, uint64_t value)
{
    bytes_put_unsigned(bytes, value << 1 ^ -(value >> 63));
}

static inline struct cursor cursor_over(const struct bytes *bytes)
{
    return (struct cursor){bytes->at, bytes->count ? bytes->at + bytes->count : bytes->at, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline uint64_t cursor_unsigned(struct cursor *cursor)
{
    uint64_t value = 0;

    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

static inline uint64_t cursor_signed(struct cursor *cursor)
{
    uint64_t value = cursor_unsigned(cursor);

    return value >> 1 ^ -(value & 1);
}

/* Splits off the next count bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t count)
{
    const uint8_t *start = cursor->at;

    if (count > cursor_left(cursor))
        cursor->failed = true;
    else if (count)
        cursor->at += count;
    return (struct cursor){start, cursor->at, cursor->failed};
}
