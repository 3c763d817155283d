/* The framing of a recording: a file header, then chunks that can each be checked and unpacked alone. */
#pragma once

#include "store/bytes.h"

#define FORMAT_VERSION 1
/* As in PNG, the high bit and the line ends show a transfer in text mode. */
#define FILE_MAGIC "\x89MPITRACE\r\n\x1a"
#define FILE_MAGIC_BYTES 12
#define FILE_HEADER_BYTES 16 /* the magic, then the version */

#define CHUNK_MAGIC "\xc9MTC"
#define CHUNK_MAGIC_BYTES 4
#define CHUNK_MAX_BYTES (64 << 20)
#define CHUNK_MAX_EVENT_BYTES (1 << 20)

/* Times lie strictly within this of 0, so that the difference of any two fits in 64 bits. */
#define FORMAT_TIME_LIMIT_NS (1LL << 62)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are stored as they lie in memory");

enum chunk_type {
    CHUNK_TABLES = 1,
    CHUNK_EVENTS = 2,
    CHUNK_END = 3,
};

struct chunk_header {
    char magic[CHUNK_MAGIC_BYTES];
    uint16_t version, type;
    uint64_t identity; /* the same in all chunks of a recording */
    uint32_t sequence; /* from 0, without holes */
    uint32_t packed_bytes, plain_bytes;
    uint32_t event_count;
    uint32_t rank_limit; /* above every event's rank, in case the tables are lost */
    uint32_t reserved;
    uint32_t packed_crc, header_crc;
};

static inline bool format_time_is_valid(int64_t ns)
{
    return ns > -FORMAT_TIME_LIMIT_NS && ns < FORMAT_TIME_LIMIT_NS;
}

struct chunk_packer;

struct chunk_packer *chunk_packer_new(void);
void chunk_packer_free(struct chunk_packer *packer);
/* Appends header, with its magic, version, sizes and checksums filled in, and the parts as one zstd frame. */
int chunk_pack(struct chunk_packer *packer, struct chunk_header header, const struct bytes *parts,
               size_t count, struct bytes *out);

/* Whether the checksum holds and the sizes are within the limits. */
bool chunk_header_is_sound(const struct chunk_header *header);
bool chunk_body_is_sound(const struct chunk_header *header, const uint8_t *packed);
/* Replaces the contents of plain. */
bool chunk_unpack(const struct chunk_header *header, const uint8_t *packed, struct bytes *plain);
