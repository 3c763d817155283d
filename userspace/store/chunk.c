#include "store/chunk.h"

#include <errno.h>
#include <zlib.h>
#include <zstd.h>

#include "event/job.h"

_Static_assert(sizeof(struct chunk_header) == 48, "the header has no padding");

/* Most of a chunk is the noise of timestamps, which higher levels do not shrink. */
#define ZSTD_LEVEL 1
#define BLOCK_OVERHEAD_BYTES 64

struct chunk_packer {
    ZSTD_CCtx *context;
};

struct chunk_packer *chunk_packer_new(void)
{
    struct chunk_packer *packer = alloc_zeroed(1, sizeof *packer);

    packer->context = ZSTD_createCCtx();
    return packer;
}

void chunk_packer_free(struct chunk_packer *packer)
{
    ZSTD_freeCCtx(packer->context);
    free(packer);
}

static uint32_t checksum(const void *data, size_t bytes)
{
    return (uint32_t)crc32_z(0, data, bytes);
}

static uint32_t header_checksum(const struct chunk_header *header)
{
    return checksum(header, offsetof(struct chunk_header, header_crc));
}

int chunk_pack(struct chunk_packer *packer, struct chunk_header header, const struct bytes *parts,
               size_t count, struct bytes *out)
{
    size_t plain_bytes = 0;

    for (size_t i = 0; i < count; i++)
        plain_bytes += parts[i].count;
    if (plain_bytes > CHUNK_MAX_BYTES)
        return -EFBIG;
    if (!packer->context)
        return -ENOMEM;
    size_t room = ZSTD_compressBound(plain_bytes) + count * BLOCK_OVERHEAD_BYTES;
    bytes_reserve(out, sizeof header + room);
    ZSTD_outBuffer packed = {out->at + out->count + sizeof header, room, 0};

    ZSTD_CCtx_reset(packer->context, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(packer->context, plain_bytes);
    /* A flush ends the block, so that each part gets entropy tables of its own. */
    for (size_t i = 0; i < count; i++) {
        ZSTD_inBuffer part = {parts[i].at, parts[i].count, 0};
        if (ZSTD_compressStream2(packer->context, &packed, &part, i + 1 < count ? ZSTD_e_flush : ZSTD_e_end))
            return -ENOMEM;
    }
    memcpy(header.magic, CHUNK_MAGIC, sizeof header.magic);
    header.version = FORMAT_VERSION;
    header.plain_bytes = (uint32_t)plain_bytes;
    header.packed_bytes = (uint32_t)packed.pos;
    header.packed_crc = checksum(packed.dst, packed.pos);
    header.header_crc = header_checksum(&header);
    memcpy(out->at + out->count, &header, sizeof header);
    out->count += sizeof header + packed.pos;
    return 0;
}

bool chunk_header_is_sound(const struct chunk_header *header)
{
    size_t most = header->type == CHUNK_EVENTS ? CHUNK_MAX_EVENT_BYTES : CHUNK_MAX_BYTES;

    return !memcmp(header->magic, CHUNK_MAGIC, sizeof header->magic) &&
           header->header_crc == header_checksum(header) && header->plain_bytes <= most &&
           header->packed_bytes <= most + most / 64 && header->event_count <= header->plain_bytes &&
           header->rank_limit <= JOB_MAX_RANKS;
}

bool chunk_body_is_sound(const struct chunk_header *header, const uint8_t *packed)
{
    return header->packed_crc == checksum(packed, header->packed_bytes);
}

bool chunk_unpack(const struct chunk_header *header, const uint8_t *packed, struct bytes *plain)
{
    plain->count = 0;
    bytes_reserve(plain, header->plain_bytes);
    if (ZSTD_decompress(plain->at, header->plain_bytes, packed, header->packed_bytes) != header->plain_bytes)
        return false;
    plain->count = header->plain_bytes;
    return true;
}
