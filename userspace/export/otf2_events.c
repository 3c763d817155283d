#include "export/otf2_events.h"

#include "export/packing.h"
#include "export/whole_calls.h"

/* Calls that overlap on one thread, as in the logs of a threaded rank, go to further locations. */
struct thread {
    struct packing packing;
    VEC(size_t) locations;
};

struct events {
    struct sink sink;
    struct archive *archive;
    struct whole_calls *calls;
    OTF2_AttributeList *attributes;
    struct map threads;         /* rank << 32 | thread -> struct thread */
    struct map keys, unkeyed;   /* a communicator's key, or else its index -> its number + 1 */
    uint32_t regions[FN_LIMIT]; /* number + 1 */
};

static uint64_t time_of(const struct archive *archive, int64_t ns)
{
    return (uint64_t)ns - (uint64_t)archive->base_ns;
}

static OTF2_EvtWriter *writer_for(struct events *self, const struct mpitrace_event *call, int64_t exit_ns)
{
    struct archive *archive = self->archive;
    uint64_t key = (uint64_t)call->rank << 32 | call->thread;
    struct thread *thread = map_get_pointer(&self->threads, key);

    if (!thread)
        map_put_pointer(&self->threads, key, thread = alloc_zeroed(1, sizeof *thread));
    size_t lane = packing_take(&thread->packing, call->enter_ns, exit_ns);

    if (lane == thread->locations.count) {
        size_t number =
            archive->locations.at[call->rank].writer ? archive->locations.count : (size_t)call->rank;
        if (number == archive->locations.count)
            (void)VEC_PUSH(archive->locations);
        archive->locations.at[number] =
            (struct location){call->rank, call->thread, OTF2_Archive_GetEvtWriter(archive->otf2, number), 0};
        *VEC_PUSH(thread->locations) = number;
    }
    return archive->locations.at[thread->locations.at[lane]].writer;
}

static OTF2_CommRef comm_of(struct events *self, uint32_t index)
{
    struct archive *archive = self->archive;
    const struct job_comm *comm = &archive->job->comms.at[index];
    struct map *numbers = comm->key ? &self->keys : &self->unkeyed;
    uint64_t key = comm->key ?: index, found = map_get(numbers, key);

    if (found) {
        struct communicator *old = &archive->comms.at[found - 1];
        const struct job_comm *before = &archive->job->comms.at[old->comm];
        /* A communicator gets its name after it is made. */
        if (index > old->comm && comm->name && comm->members && before->members &&
            comm->size == before->size &&
            memcmp(comm->members, before->members, (size_t)comm->size * sizeof *comm->members) == 0)
            old->comm = index;
        return (OTF2_CommRef)found - 1;
    }
    struct communicator *own = VEC_PUSH(archive->comms);

    *own = (struct communicator){index, comm->members && comm->size > 0, {0}};
    for (int32_t i = 0; own->known && i < comm->size; i++) {
        own->known = (size_t)comm->members[i] < archive->rank_count;
        map_put(&own->places, (uint64_t)comm->members[i], (uint64_t)i + 1);
    }
    map_put(numbers, key, archive->comms.count);
    return (OTF2_CommRef)archive->comms.count - 1;
}

/* OTF2_UNDEFINED_UINT32, which is also "no root", for a rank that is not in it. */
static uint32_t place_in(const struct archive *archive, OTF2_CommRef comm, int32_t rank)
{
    if (archive->comms.at[comm].known)
        return (uint32_t)map_get(&archive->comms.at[comm].places, (uint64_t)rank) - 1;
    return (size_t)rank < archive->rank_count ? (uint32_t)rank : OTF2_UNDEFINED_UINT32;
}

static uint64_t size_of(int64_t bytes)
{
    return bytes > 0 ? (uint64_t)bytes : 0;
}

static uint64_t request_of(const struct mpitrace_event *event)
{
    return event->id << 20 | (event->part & 0xfffff);
}

static OTF2_CollectiveOp operation_of(const struct function *function)
{
    bool varies = function_takes(function, 'v') || function_takes(function, 'V');

    switch (function->class) {
    case CLASS_BARRIER:
        return OTF2_COLLECTIVE_OP_BARRIER;
    case CLASS_BCAST:
        return OTF2_COLLECTIVE_OP_BCAST;
    case CLASS_SCATTER:
        return varies ? OTF2_COLLECTIVE_OP_SCATTERV : OTF2_COLLECTIVE_OP_SCATTER;
    case CLASS_REDUCE:
        return OTF2_COLLECTIVE_OP_REDUCE;
    case CLASS_GATHER:
        return varies ? OTF2_COLLECTIVE_OP_GATHERV : OTF2_COLLECTIVE_OP_GATHER;
    case CLASS_ALLREDUCE:
        return OTF2_COLLECTIVE_OP_ALLREDUCE;
    case CLASS_ALLGATHER:
        return varies ? OTF2_COLLECTIVE_OP_ALLGATHERV : OTF2_COLLECTIVE_OP_ALLGATHER;
    case CLASS_ALLTOALL:
        return function_takes(function, 'w') ? OTF2_COLLECTIVE_OP_ALLTOALLW
               : varies                      ? OTF2_COLLECTIVE_OP_ALLTOALLV
                                             : OTF2_COLLECTIVE_OP_ALLTOALL;
    case CLASS_REDUCE_SCATTER:
        return varies ? OTF2_COLLECTIVE_OP_REDUCE_SCATTER : OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK;
    default:
        return strcasestr(function->name, "exscan") ? OTF2_COLLECTIVE_OP_EXSCAN : OTF2_COLLECTIVE_OP_SCAN;
    }
}

/* OTF2 has no record for neighbourhood collectives, nor for one whose members are unknown. */
static bool is_collective(struct events *self, const struct mpitrace_event *event)
{
    const struct function *function = function_get(event->operation);

    if (event->role != MPITRACE_COLLECTIVE || !function_is_collective(function) ||
        function->class == CLASS_NEIGHBOR)
        return false;
    OTF2_CommRef comm = comm_of(self, event->comm);

    return self->archive->comms.at[comm].known;
}

static void write_start(struct events *self, OTF2_EvtWriter *writer, uint64_t time,
                        const struct mpitrace_event *event)
{
    bool pending = event->flags & MPITRACE_PENDING;

    if (event->role == MPITRACE_SEND) {
        OTF2_CommRef comm = comm_of(self, event->comm);
        uint32_t peer = place_in(self->archive, comm, event->gdst);
        if (peer != OTF2_UNDEFINED_UINT32 && pending)
            OTF2_EvtWriter_MpiIsend(writer, NULL, time, peer, comm, (uint32_t)event->tag,
                                    size_of(event->send.bytes), request_of(event));
        else if (peer != OTF2_UNDEFINED_UINT32)
            OTF2_EvtWriter_MpiSend(writer, NULL, time, peer, comm, (uint32_t)event->tag,
                                   size_of(event->send.bytes));
    } else if (event->role == MPITRACE_RECV && pending) {
        OTF2_EvtWriter_MpiIrecvRequest(writer, NULL, time, request_of(event));
    } else if (is_collective(self, event)) {
        if (pending)
            OTF2_EvtWriter_NonBlockingCollectiveRequest(writer, NULL, time, request_of(event));
        else
            OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time);
    }
}

static void write_end(struct events *self, OTF2_EvtWriter *writer, uint64_t time,
                      const struct mpitrace_event *event)
{
    bool request = event->kind == MPITRACE_DONE;
    uint64_t sent = size_of(event->send.bytes), received = size_of(event->recv.bytes);

    if (event->flags & (MPITRACE_PENDING | MPITRACE_UNSEEN))
        return;
    if (event->flags & MPITRACE_CANCELLED) {
        OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, time, request_of(event));
    } else if (event->role == MPITRACE_SEND && request) {
        if (place_in(self->archive, comm_of(self, event->comm), event->gdst) != OTF2_UNDEFINED_UINT32)
            OTF2_EvtWriter_MpiIsendComplete(writer, NULL, time, request_of(event));
    } else if (event->role == MPITRACE_RECV && !(event->flags & MPITRACE_IN_PROGRESS)) {
        OTF2_CommRef comm = comm_of(self, event->comm);
        uint32_t peer = place_in(self->archive, comm, event->gsrc);
        if (peer != OTF2_UNDEFINED_UINT32 && request)
            OTF2_EvtWriter_MpiIrecv(writer, NULL, time, peer, comm, (uint32_t)event->tag, received,
                                    request_of(event));
        else if (peer != OTF2_UNDEFINED_UINT32)
            OTF2_EvtWriter_MpiRecv(writer, NULL, time, peer, comm, (uint32_t)event->tag, received);
    } else if (is_collective(self, event)) {
        OTF2_CommRef comm = comm_of(self, event->comm);
        OTF2_CollectiveOp operation = operation_of(function_get(event->operation));
        uint32_t root = place_in(self->archive, comm, event->gsrc >= 0 ? event->gsrc : event->gdst);
        if (request)
            OTF2_EvtWriter_NonBlockingCollectiveComplete(writer, NULL, time, operation, comm, root, sent,
                                                         received, request_of(event));
        else
            OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, time, operation, comm, root, sent, received);
    }
}

static void write_call(void *context, const struct whole_call *call)
{
    struct events *self = context;
    struct archive *archive = self->archive;
    const struct mpitrace_event *first = call->parts.at;
    int64_t exit_ns = first->exit_ns > first->enter_ns ? first->exit_ns : first->enter_ns;
    uint64_t enter = time_of(archive, first->enter_ns), leave = time_of(archive, exit_ns);
    OTF2_EvtWriter *writer = writer_for(self, first, exit_ns);

    if (!writer)
        return;
    if (!self->regions[first->function]) {
        *VEC_PUSH(archive->regions) = first->function;
        self->regions[first->function] = (uint32_t)archive->regions.count;
    }
    if (first->site)
        OTF2_AttributeList_AddStringRef(self->attributes, ATTRIBUTE_SOURCE, first->site);
    OTF2_EvtWriter_Enter(writer, self->attributes, enter, self->regions[first->function] - 1);
    VEC_EACH (part, call->parts)
        write_start(self, writer, enter, part);
    VEC_EACH (done, call->done)
        write_end(self, writer, leave, done);
    VEC_EACH (part, call->parts)
        write_end(self, writer, leave, part);
    OTF2_EvtWriter_Leave(writer, NULL, leave, self->regions[first->function] - 1);
    archive->last_time = leave > archive->last_time ? leave : archive->last_time;
}

static void find_base(struct sink *sink, const struct mpitrace_event *event)
{
    struct archive *archive = ((struct events *)sink)->archive;

    if (event->kind == MPITRACE_CALL && event->enter_ns < archive->base_ns)
        archive->base_ns = event->enter_ns;
}

static void take_event(struct sink *sink, const struct mpitrace_event *event)
{
    whole_calls_event(((struct events *)sink)->calls, event);
}

void archive_write_events(struct archive *archive, struct input *input)
{
    struct events self = {
        .sink.event = find_base, .archive = archive, .attributes = OTF2_AttributeList_New()};

    archive->base_ns = archive->job->origin_ns;
    input_run(input, &self.sink);
    self.sink.event = take_event;
    self.calls = whole_calls_new(archive->job, write_call, &self);
    input_run(input, &self.sink);
    whole_calls_finish(self.calls);
    MAP_EACH (slot, &self.threads) {
        struct thread *thread = map_get_pointer(&self.threads, slot->key);
        free(thread->packing.rows.at);
        free(thread->locations.at);
        free(thread);
    }
    map_free(&self.threads);
    map_free(&self.keys);
    map_free(&self.unkeyed);
    OTF2_AttributeList_Delete(self.attributes);
}
