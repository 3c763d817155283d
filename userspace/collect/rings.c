#include "collect/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/io.h"

#define ALL_BYTES (128u << 20)
#define MOST_BYTES (32u << 20)
#define LEAST_BYTES (1u << 20)
#define LEAST_FIXED_BYTES (16u << 10)
#define OWN_BYTES (128u << 10)
#define CACHE_LINE 64
#define PREFETCH_BYTES 1024
#define RECORDS_A_TURN 8192 /* so that one busy rank cannot starve the others */

static int on_record(void *context, void *record, size_t bytes)
{
    struct ring *ring = context;

    /* Another core wrote them. The ring is mapped twice over, so there is no end to mind. */
    for (size_t ahead = 0; ahead < bytes; ahead += CACHE_LINE)
        __builtin_prefetch((char *)record + PREFETCH_BYTES + ahead);
    if (ring->take)
        ring->take(ring->context, record, bytes);
    return --ring->allowance ? 0 : -EAGAIN;
}

bool ring_drain(struct ring *ring, void (*take)(void *context, const void *record, size_t bytes),
                void *context)
{
    ring->take = take;
    ring->context = context;
    ring->allowance = RECORDS_A_TURN;
    return ring_buffer__consume(ring->reader) < 0;
}

static size_t size_for(const struct rings *rings, size_t total)
{
    size_t bytes = rings->fixed_bytes ? LEAST_FIXED_BYTES : LEAST_BYTES;

    while (rings->fixed_bytes ? bytes < rings->fixed_bytes
                              : bytes < MOST_BYTES && 2 * bytes * total <= ALL_BYTES)
        bytes *= 2;
    return bytes;
}

static int ring_open(struct ring *ring, size_t bytes, int epoll)
{
    *ring = (struct ring){.map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "mpitrace_ring", 0, 0, bytes, NULL),
                          .bytes = bytes};
    ring->reader = ring->map < 0 ? NULL : ring_buffer__new(ring->map, on_record, ring, NULL);
    if (ring->reader &&
        !epoll_ctl(epoll, EPOLL_CTL_ADD, ring->map, &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        return 0;
    int err = -errno;
    ring_buffer__free(ring->reader);
    io_close(&ring->map);
    return err;
}

int rings_grow(struct rings *rings, size_t more)
{
    uint32_t keys[MAX_SLOTS], made = 0;
    int maps[MAX_SLOTS], err = -E2BIG;
    size_t total = rings->count + more < MAX_SLOTS ? rings->count + more : MAX_SLOTS;

    for (size_t i = rings->count;
         i < total && !(err = ring_open(&rings->at[i], i == RING_OWN ? OWN_BYTES : size_for(rings, total - 1),
                                        rings->epoll));
         i++) {
        keys[made] = i;
        maps[made++] = rings->at[i].map;
    }
    if (!made)
        return err;
    /* Each update waits for a grace period; a batch waits once. Kernels before 5.19 have no batches. */
    uint32_t done = made;
    err = bpf_map_update_batch(rings->outer, keys, maps, &done, NULL);
    for (done = err ? 0 : made;
         done < made && !bpf_map_update_elem(rings->outer, &keys[done], &maps[done], BPF_ANY);)
        done++;
    rings->count += done;
    return done ? 0 : err;
}

void rings_close(struct rings *rings)
{
    for (size_t i = 0; i < rings->count; i++) {
        ring_buffer__free(rings->at[i].reader);
        close(rings->at[i].map);
    }
    io_close(&rings->epoll);
}
