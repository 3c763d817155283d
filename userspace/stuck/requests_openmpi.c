/* The requests of Open MPI's ob1 layer, which all lie in two free lists. */
#include <string.h>

#include "stuck/openmpi.h"
#include "stuck/requests.h"

#define MAX_CHUNKS 65536
#define ANY_SOURCE (-1)
#define ANY_TAG (-1)

/* What follows the list item in ompi_request_t. */
struct request_head {
    int32_t type, padding;
    int32_t status_source, status_tag, status_error, status_cancelled;
    uint64_t status_bytes, complete;
    int32_t state; /* 0: not in use */
};

/* The end of mca_pml_base_request_t. */
struct request_tail {
    int32_t peer, tag;
    uint64_t process, sequence;
};

struct request_class {
    enum wait_kind kind;
    uint64_t address;
    uint64_t size, item_size, request_size, base_size; /* of it, and of its ancestors */
};

/* The address of an object's first word that points to this class; or 0. */
static uint64_t find_class_in(const struct space *space, uint64_t object, uint64_t size, const char *name)
{
    for (uint64_t at = object; at < object + size; at += 8)
        if (openmpi_is_a(space, at, name))
            return at;
    return 0;
}

/* Only the ob1 layer fills these lists; UCX and libfabric keep their requests to themselves. */
static uint64_t find_free_list(const struct space *space, enum wait_kind kind, struct request_class *class)
{
    const char *name = kind == WAIT_SEND ? "mca_pml_ob1_send_request_t" : "mca_pml_ob1_recv_request_t";
    uint64_t list = space_variable(space, kind == WAIT_SEND ? "mca_pml_base_send_requests"
                                                            : "mca_pml_base_recv_requests");
    uint64_t size = openmpi_class_size(space, space_word(space, list), "opal_free_list_t");
    uint64_t address = space_word(space, find_class_in(space, list, size, name));

    *class = (struct request_class){kind,
                                    address,
                                    openmpi_class_size(space, address, name),
                                    openmpi_class_size(space, address, "opal_free_list_item_t"),
                                    openmpi_class_size(space, address, "ompi_request_t"),
                                    openmpi_class_size(space, address, "mca_pml_base_request_t")};
    if (!class->item_size || class->request_size < class->item_size + sizeof(struct request_head) ||
        class->base_size < class->request_size + sizeof(struct request_tail) ||
        class->size < class->base_size)
        return 0;
    return find_class_in(space, list, size, "opal_list_t");
}

static uint64_t comm_of(const struct space *space, const struct request_class *class, const char *request)
{
    for (uint64_t at = class->request_size, word; at + 8 <= class->base_size; at += 8) {
        memcpy(&word, request + at, sizeof word);
        if (openmpi_is_a(space, word, "ompi_communicator_t"))
            return word;
    }
    return 0;
}

static void read_request(struct requests *requests, const struct request_class *class, uint64_t address)
{
    const struct space *space = requests->space;
    struct wait_message message = {.kind = class->kind, .peer = WAIT_UNKNOWN, .tag = WAIT_UNKNOWN};
    uint64_t words[OPENMPI_MAX_OBJECT / 8];
    const char *request = (const char *)words;
    struct request_head head;
    struct request_tail tail;

    if (map_get(&requests->by_handle, address) || !space_read(space, address, words, class->size))
        return;
    requests_digest(requests, words, class->size);
    memcpy(&head, request + class->item_size, sizeof head);
    memcpy(&tail, request + class->base_size - sizeof tail, sizeof tail);
    /* The transport's own flag, since a buffered or freed send is still on its way when MPI calls it done. */
    if (!head.state || request[class->request_size]) {
        map_put(&requests->by_handle, address, REQUEST_IDLE);
        return;
    }
    uint64_t comm = comm_of(space, class, request);
    bool any = class->kind == WAIT_RECEIVE && tail.peer == ANY_SOURCE;
    if (comm && (any || (tail.peer >= 0 && openmpi_is_a(space, tail.process, "ompi_proc_t")))) {
        message.comm = wait_rank_comm(requests->rank, comm);
        message.peer = any ? WAIT_WILDCARD : tail.peer;
        message.internal = tail.tag < ANY_TAG;
        message.tag = tail.tag == ANY_TAG ? WAIT_WILDCARD : message.internal ? ~tail.tag : tail.tag;
    }
    message.matched = class->kind == WAIT_RECEIVE && head.status_tag != ANY_TAG;
    requests_add(requests, address, message);
}

/* Reads the requests from start on, until two would have fitted since the last, or up to end if it is given.
 */
static void scan(struct requests *requests, const struct request_class *class, uint64_t start, uint64_t end)
{
    uint64_t words[512], limit = end ? end : start + 2 * class->size + OPENMPI_MAX_OBJECT;

    for (uint64_t page = start & ~(sizeof words - 1);
         page < limit && space_read(requests->space, page, words, sizeof words); page += sizeof words) {
        for (uint64_t i = 0, at = page; i < COUNT_OF(words); i++, at += 8) {
            if (words[i] != class->address || at < start || at >= limit)
                continue;
            read_request(requests, class, at);
            limit = end ? end : at + 2 * class->size;
        }
    }
}

/* A list's sentinel follows its object header, and an item's link follows that item's. */
static bool read_free_list(struct requests *requests, enum wait_kind kind)
{
    const struct space *space = requests->space;
    struct request_class class;
    uint64_t chunks = find_free_list(space, kind, &class);
    uint64_t header = openmpi_class_size(space, class.address, "opal_object_t");
    uint64_t chunk = space_word(space, chunks + 2 * header);

    for (int count = 0; chunks && chunk && count < MAX_CHUNKS;
         count++, chunk = space_word(space, chunk + header)) {
        if (chunk == chunks + header)
            return true;
        scan(requests, &class, chunk, 0);
    }
    return false;
}

void requests_read_openmpi(struct requests *requests)
{
    uint8_t multiple;

    requests->rank->single =
        space_read(requests->space, space_variable(requests->space, "ompi_mpi_thread_multiple"), &multiple,
                   1) &&
        !multiple;
    requests->rank->pending_known = true;
    if (!read_free_list(requests, WAIT_SEND) || !read_free_list(requests, WAIT_RECEIVE))
        requests->rank->pending_known = false;
}

void requests_read_openmpi_stack(struct requests *requests, uint64_t start, uint64_t end)
{
    struct request_class class;

    if (find_free_list(requests->space, WAIT_RECEIVE, &class))
        scan(requests, &class, start, end);
}
