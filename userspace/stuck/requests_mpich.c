/*
 * The MPICH family keeps requests in pools. A request tells whether it is unfinished and which way it goes;
 * its peer and tag are in the transport's own structures.
 */
#include <gelf.h>
#include <string.h>

#include "stuck/requests.h"

#define MPICH_WORLD 0x44000000
#define KIND_COMM 1
#define KIND_REQUEST 11
#define MAX_STRIDE 4096
#define MAX_BLOCKS 8192
#define MAX_DATA_BYTES (16u << 20)
#define POOL_WORDS 16 /* of 32 bits: a pool has so many on each side of its kind */

enum {
    HANDLE_DIRECT = 2,
    HANDLE_INDIRECT = 3
};

enum {
    REQUEST_SEND = 1,
    REQUEST_RECEIVE = 2
};

struct request_head {
    uint32_t handle;
    int32_t references, kind, padding;
    uint64_t counter; /* the address of the count of its unfinished parts */
    uint64_t more[5];
};

/* Whether the object is the first of a block: an object starts with its own handle. */
static bool starts_block(const struct space *space, uint64_t address, unsigned type)
{
    uint32_t handle;

    return space_read(space, address, &handle, sizeof handle) && handle >> 26 == (type << 4 | KIND_REQUEST) &&
           !(handle & 0xfff);
}

/* The first of the head's pointers that leads to a communicator; 0 if none does. */
static uint32_t comm_of(struct requests *requests, enum family family, const struct request_head *head)
{
    uint32_t handle;

    for (size_t i = 0; i < COUNT_OF(head->more); i++) {
        if (!space_read(requests->space, head->more[i], &handle, sizeof handle) || !(handle >> 30) ||
            (handle >> 26 & 15) != KIND_COMM)
            continue;
        return wait_rank_comm(requests->rank, handle == MPICH_WORLD  ? requests->world
                                              : family == FAMILY_ABI ? head->more[i]
                                                                     : handle);
    }
    return 0;
}

static void read_block(struct requests *requests, enum family family, uint64_t address, uint32_t stride)
{
    struct request_head head;
    uint64_t words[MAX_STRIDE / 8];

    for (uint32_t index = 0; index <= 0xfff && space_read(requests->space, address, &head, sizeof head) &&
                             (head.handle >> 26 & 15) == KIND_REQUEST && (head.handle & 0xfff) == index;
         index++, address += stride) {
        uint64_t handle = family == FAMILY_ABI ? address : head.handle;
        int32_t parts = 0;
        if (space_read(requests->space, address, words, stride))
            requests_digest(requests, words, stride);
        if (head.references <= 0 ||
            (space_read(requests->space, head.counter, &parts, sizeof parts) && !parts)) {
            map_put(&requests->by_handle, handle, REQUEST_IDLE);
            continue;
        }
        enum wait_kind kind = head.kind == REQUEST_SEND      ? WAIT_SEND
                              : head.kind == REQUEST_RECEIVE ? WAIT_RECEIVE
                                                             : WAIT_OTHER;
        requests_add(requests, handle,
                     (struct wait_message){.kind = kind,
                                           .peer = WAIT_UNKNOWN,
                                           .tag = WAIT_UNKNOWN,
                                           .comm = comm_of(requests, family, &head)});
    }
}

static uint64_t pointer_at(const uint32_t *words, size_t at)
{
    return words[at] | (uint64_t)words[at + 1] << 32;
}

/* A pool has a table of blocks and its length, later its kind, the objects' size and its first objects. */
static bool read_pool(struct requests *requests, enum family family, const uint32_t *words, size_t kind_at)
{
    const struct space *space = requests->space;
    uint32_t stride = words[kind_at + 1];
    uint64_t direct = pointer_at(words, (kind_at + 3) & ~1UL);

    if (stride < sizeof(struct request_head) || stride > MAX_STRIDE ||
        !starts_block(space, direct, HANDLE_DIRECT))
        return false;
    read_block(requests, family, direct, stride);
    for (size_t at = (kind_at - 3) & ~1UL; at + 8 >= kind_at; at -= 2) {
        uint64_t table = pointer_at(words, at);
        if (!starts_block(space, space_word(space, table), HANDLE_INDIRECT))
            continue;
        for (uint64_t block = 0; block < words[at + 2] && block < MAX_BLOCKS; block++)
            read_block(requests, family, space_word(space, table + 8 * block), stride);
        break;
    }
    return true;
}

static size_t search_data(struct requests *requests, enum family family, uint64_t start, uint64_t bytes)
{
    size_t count = (bytes < MAX_DATA_BYTES ? bytes : MAX_DATA_BYTES) / 4, pools = 0;
    uint32_t *words = alloc_zeroed(count + 1, 4);

    if (space_read(requests->space, start & ~7ULL, words, 4 * count))
        for (size_t at = POOL_WORDS; at + POOL_WORDS < count; at++)
            if (words[at] == KIND_REQUEST && read_pool(requests, family, words, at))
                pools++;
    free(words);
    return pools;
}

/*
 * A message that came before its receive has a request too, but one without a communicator. Some transports
 * give none to any request, and UCX keeps such messages to itself.
 */
static void sort_out_arrivals(struct requests *requests)
{
    struct wait_messages *pending = &requests->rank->pending;
    bool has_comms = false, has_ucx = false;

    VEC_EACH (mapping, requests->space->maps.list)
        has_ucx |= !strncmp(mapping_name(mapping), "libucp.", strlen("libucp."));
    VEC_EACH (message, pending->list) {
        has_comms |= message->comm && message->kind != WAIT_OTHER;
        message->may_be_arrival = message->kind == WAIT_RECEIVE && !message->comm && !has_ucx;
    }
    if (!has_comms || !requests->one_host)
        return;
    __typeof__(pending->list) all = pending->list;
    pending->list = (__typeof__(all)){0};
    MAP_EACH (slot, &requests->by_handle) {
        const struct wait_message *message = slot->value == REQUEST_IDLE ? NULL : &all.at[slot->value - 1];
        if (message && (message->comm || message->kind != WAIT_RECEIVE))
            *VEC_PUSH(pending->list) = *message;
        else
            message = NULL;
        slot->value = message ? pending->list.count : REQUEST_IDLE;
    }
    VEC_FREE(all);
}

void requests_read_mpich(struct requests *requests, enum family family)
{
    const struct mapping *library = space_mpi(requests->space);
    struct place place;
    GElf_Phdr segment;
    size_t pools = 0;
    uint64_t bias = library ? space_bias(requests->space, library, &place) : 0;

    requests->rank->pending_known = true;
    uint64_t size, named = space_private_variable(requests->space, "MPIR_Request_mem", &size);
    if (named)
        pools = search_data(requests, family, named - 4UL * POOL_WORDS, size + 8UL * POOL_WORDS);
    for (int i = 0; !named && bias && gelf_getphdr(module_elf(place.module), i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
            pools += search_data(requests, family, bias + segment.p_vaddr, segment.p_memsz);
    requests->rank->pending_known &= pools > 0;
    sort_out_arrivals(requests);
}
