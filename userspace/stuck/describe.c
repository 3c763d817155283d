#include "stuck/describe.h"

#include <string.h>

#include "mpi/functions.h"
#include "stuck/openmpi.h"

#define LITTLE_COUNT 1024

static const struct constants {
    int32_t any_source, any_tag, null_peer;
    unsigned handle_bytes;
    uint64_t world, null_request;
} constants[] = {[FAMILY_OPENMPI] = {-1, -1, -2, 8, 0, 0},
                 [FAMILY_MPICH] = {-2, -1, -1, 4, 0x44000000, 0x2c000000},
                 [FAMILY_ABI] = {-1, -2, -3, 8, 0x101, 0x180}};

static const struct wait_message unknown_request = {.peer = WAIT_UNKNOWN, .tag = WAIT_UNKNOWN};

void describe_begin(struct description *description, const struct space *space, struct wait_rank *rank,
                    bool one_host)
{
    const struct mapping *library = space_mpi(space);
    uint64_t world = space_variable(space, "ompi_mpi_comm_world");
    enum family family = world                                                 ? FAMILY_OPENMPI
                         : library && strstr(mapping_name(library), "mpi_abi") ? FAMILY_ABI
                                                                               : FAMILY_MPICH;

    *description = (struct description){.requests = {.space = space,
                                                     .rank = rank,
                                                     .one_host = one_host,
                                                     .world = world ? world : constants[family].world},
                                        .family = family,
                                        .null_request = world ? space_variable(space, "ompi_request_null")
                                                              : constants[family].null_request};
    uint32_t entry = wait_rank_comm(rank, description->requests.world);
    rank->comms.at[entry].world = true;
    if (family == FAMILY_OPENMPI)
        requests_read_openmpi(&description->requests);
    else
        requests_read_mpich(&description->requests, family);
}

/* A rank or a tag. */
static int32_t number_in(const struct call *call, char role, int32_t wildcard)
{
    uint64_t value;

    if (!call_argument(call, role, 4, &value))
        return WAIT_UNKNOWN;
    return (int32_t)value >= 0 ? (int32_t)value : (int32_t)value == wildcard ? WAIT_WILDCARD : WAIT_UNKNOWN;
}

static bool fits(const struct wait_message *request, const struct wait_message *known)
{
    return request->kind == known->kind && !request->internal &&
           (!known->comm || request->comm == known->comm) &&
           (known->peer == WAIT_UNKNOWN || request->peer == known->peer) &&
           (known->tag == WAIT_UNKNOWN || request->tag == known->tag);
}

static bool has_ended(const struct wait_rank *rank, const struct wait_message *message)
{
    for (size_t i = 0; i < rank->pending.list.count; i++)
        if (fits(&rank->pending.list.at[i], message))
            return false;
    return rank->pending_known;
}

static bool is_alike(const struct wait_message *a, const struct wait_message *b)
{
    return fits(a, b) && fits(b, a) && a->matched == b->matched;
}

/* Of the requests that a call's frames hold or point to, the one that fits; NULL if none or several do. */
static const struct wait_message *own_request(struct description *description, const struct stack *stack,
                                              const struct call *call, const struct wait_message *known)
{
    const struct wait_message *found = NULL;
    uint64_t start = stack->start, end = stack->frames.at[call->frame].end;

    for (uint64_t at = start - 8UL * GLIMPSE_REGISTERS, i = 0; at < end && at < start + (1 << 20);
         at += 8, i++) {
        uint64_t word = i < GLIMPSE_REGISTERS ? stack->frames.at[0].registers.value[i] : 0;
        if (at >= start)
            stack_read(stack, at, &word, sizeof word);
        uint64_t entry = map_get(&description->requests.by_handle, word);
        entry = entry ? entry : map_get(&description->requests.by_handle, at);
        if (!entry || entry == REQUEST_IDLE)
            continue;
        const struct wait_message *request = &description->requests.rank->pending.list.at[entry - 1];
        if (!fits(request, known))
            continue;
        if (found && !is_alike(found, request))
            return NULL;
        found = request;
    }
    return found;
}

/* If the only request of this kind is the call's own, it tells the communicator. */
static uint32_t only_comm(const struct wait_rank *rank, enum wait_kind kind)
{
    uint32_t comm = 0, count = 0;

    for (size_t i = 0; i < rank->pending.list.count; i++) {
        if (rank->pending.list.at[i].kind == kind) {
            comm = rank->pending.list.at[i].comm;
            count++;
        }
    }
    return count == 1 ? comm : 0;
}

/* Either half of MPI_Sendrecv may be over, but not both: so a rank's only request is one of them. */
static bool is_only_request(const struct wait_rank *rank, enum wait_kind kind)
{
    return rank->pending_known && rank->pending.list.count == 1 && rank->pending.list.at->kind == kind &&
           !rank->pending.list.at->may_be_arrival;
}

static void add_side(struct description *description, const struct stack *stack, const struct call *call,
                     struct wait_thread *thread, enum wait_kind kind)
{
    const struct constants *values = &constants[description->family];
    const struct function *function = function_get(function_find(call->name));
    char peer_role = kind == WAIT_SEND ? 'd' : 's';
    struct wait_message message = {.kind = kind,
                                   .peer = number_in(call, peer_role, values->any_source),
                                   .tag = number_in(call, kind == WAIT_SEND ? 'g' : 'G', values->any_tag),
                                   .comm = thread->comm,
                                   .matched = function_takes(function, 'M')};
    uint64_t peer;

    if (call_argument(call, peer_role, 4, &peer) && (int32_t)peer == values->null_peer)
        return;
    if (description->family == FAMILY_OPENMPI) {
        const struct wait_message *request = own_request(description, stack, call, &message);
        if (function->class == CLASS_SENDRECV && has_ended(description->requests.rank, &message))
            return;
        message = request ? *request : message;
    } else if (function->class != CLASS_PROBE &&
               (function->class != CLASS_SENDRECV || is_only_request(description->requests.rank, kind))) {
        message.comm = message.comm ? message.comm : only_comm(description->requests.rank, kind);
        *VEC_PUSH(description->claims) = message;
    }
    *VEC_PUSH(thread->awaited.list) = message;
    thread->partly_done = thread->awaited.list.count > 1;
}

static void add_requests(struct description *description, const struct call *call, struct wait_thread *thread)
{
    const struct requests *requests = &description->requests;
    unsigned bytes = constants[description->family].handle_bytes;
    uint64_t array, count = 1;

    if (!call_argument(call, 'Q', 8, &array) ||
        (function_takes(function_get(function_find(call->name)), 'k') &&
         !call_argument(call, 'k', 4, &count)) ||
        count > REQUESTS_MAX) {
        /* It waits for one of those that are pending, at least. Their peers, if known, would mislead. */
        thread->partly_done = description->family != FAMILY_OPENMPI && requests->rank->pending_known;
        for (size_t i = 0; thread->partly_done && i < requests->rank->pending.list.count; i++)
            *VEC_PUSH(thread->awaited.list) = requests->rank->pending.list.at[i];
        if (!thread->awaited.list.count)
            *VEC_PUSH(thread->awaited.list) = unknown_request;
        return;
    }
    for (uint64_t i = 0; i < count; i++) {
        uint64_t handle = 0;
        space_read(requests->space, array + i * bytes, &handle, bytes);
        uint64_t entry = map_get(&requests->by_handle, handle);
        if (entry != REQUEST_IDLE && handle != description->null_request)
            *VEC_PUSH(thread->awaited.list) =
                entry ? requests->rank->pending.list.at[entry - 1] : unknown_request;
    }
}

static bool moves_little(const struct call *call, const struct function *function)
{
    uint64_t count;

    return (call_argument(call, function_takes(function, 'N') ? 'N' : 'n', 4, &count)) && count &&
           count <= LITTLE_COUNT;
}

void describe_call(struct description *description, const struct stack *stack, const struct call *call,
                   struct wait_thread *thread)
{
    const struct function *function = function_get(function_find(call->name));
    struct wait_rank *rank = description->requests.rank;
    uint64_t comm = function->class == CLASS_FINALIZE ? description->requests.world : 0;

    if (comm || call_argument(call, 'c', constants[description->family].handle_bytes, &comm))
        thread->comm = wait_rank_comm(rank, comm);
    if (function->class == CLASS_PROBE && description->family == FAMILY_OPENMPI)
        requests_read_openmpi_stack(&description->requests, stack->start, stack->frames.at[call->frame].end);
    if (function->class == CLASS_COMPLETE)
        add_requests(description, call, thread);
    if (function_is_collective(function)) {
        thread->root = number_in(call, 'r', 0);
        thread->little_data = moves_little(call, function);
    }
    if (function->class == CLASS_RECV || function->class == CLASS_SENDRECV || function->class == CLASS_PROBE)
        add_side(description, stack, call, thread, WAIT_RECEIVE);
    if (function->class == CLASS_SEND || function->class == CLASS_SENDRECV)
        add_side(description, stack, call, thread, WAIT_SEND);
}

static void translate(int32_t *peer, const struct members *members)
{
    const int32_t *ranks = members->remote.count ? members->remote.at : members->local.at;
    size_t count = members->remote.count ? members->remote.count : members->local.count;

    if (*peer >= 0)
        *peer = (size_t)*peer < count ? ranks[*peer] : WAIT_UNKNOWN;
}

static void translate_all(struct wait_messages *messages, uint32_t comm, const struct members *members)
{
    for (size_t i = 0; i < messages->list.count; i++)
        if (messages->list.at[i].comm == comm)
            translate(&messages->list.at[i].peer, members);
}

static void settle_comm(struct description *description, uint32_t index, int32_t world_size)
{
    struct wait_rank *rank = description->requests.rank;
    struct wait_comm *comm = &rank->comms.at[index];
    struct members members = {0};

    if (comm->world) {
        for (int32_t i = 0; i < world_size; i++)
            *VEC_PUSH(members.local) = i;
    } else if (!index || description->family != FAMILY_OPENMPI ||
               !openmpi_read_members(description->requests.space, comm->handle, &members)) {
        members.local.count = members.remote.count = 0;
    }
    translate_all(&rank->pending, index, &members);
    for (size_t i = 0; i < rank->threads.count; i++) {
        translate_all(&rank->threads.at[i].awaited, index, &members);
        if (rank->threads.at[i].comm == index)
            translate(&rank->threads.at[i].root, &members);
    }
    comm->inter = members.remote.count;
    comm->name = *members.name ? alloc_string(members.name) : NULL;
    for (size_t i = 0; i < members.remote.count; i++)
        *VEC_PUSH(members.local) = members.remote.at[i];
    if (members.local.count)
        wait_comm_set_members(comm, members.local.at, members.local.count);
    VEC_FREE(members.local);
    VEC_FREE(members.remote);
}

void describe_end(struct description *description, int32_t world_size)
{
    struct wait_rank *rank = description->requests.rank;
    struct wait_messages *pending = &rank->pending;

    for (uint32_t i = 0; i < rank->comms.count; i++)
        settle_comm(description, i, world_size);
    /* The calls' arguments describe their own requests, so these need not stand as messages to anyone. */
    for (size_t c = 0; c < description->claims.count; c++) {
        const struct wait_message *claim = &description->claims.at[c];
        struct wait_message *own = NULL;
        for (struct wait_message *request = pending->list.at;
             request < pending->list.at + pending->list.count; request++)
            if (request->kind == claim->kind && (request->comm == claim->comm || (!own && !request->comm)))
                own = request;
        if (own)
            *own = pending->list.at[--pending->list.count];
    }
    VEC_FREE(description->claims);
    map_free(&description->requests.by_handle);
}
