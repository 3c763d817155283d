#include "base/hash.h"

#include <errno.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"

#define BLOCK_BYTES (256 << 10)
#define MOST_BYTES (8LL << 30)

int hash_file(int fd, uint64_t hash[2])
{
    char *block = alloc_zeroed(BLOCK_BYTES, 1);
    XXH128_hash_t sum = {0};
    off_t at = 0;
    ssize_t bytes;

    while ((bytes = pread(fd, block, BLOCK_BYTES, at)) > 0 && at < MOST_BYTES) {
        XXH128_hash_t pair[] = {sum, XXH3_128bits(block, (size_t)bytes)};
        sum = XXH3_128bits(pair, sizeof pair);
        at += bytes;
    }
    int err = bytes < 0 ? -errno : bytes ? -EFBIG : 0;
    free(block);
    hash[0] = sum.low64;
    hash[1] = sum.high64;
    return err;
}
