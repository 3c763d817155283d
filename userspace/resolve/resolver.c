#include "resolve/resolver.h"

#include <string.h>

#include "bpf/outcome.h"
#include "mpi/functions.h"

#define EVENT_FLAGS (ROW_OWN_SRC - 1)
#define MOST_CALLERS 1024
#define SAME(name) _Static_assert((int)ROW_##name == (int)MPITRACE_##name, #name " differs")

SAME(SEND);
SAME(RECV);
SAME(COLLECTIVE);
SAME(PENDING);
SAME(UNSEEN);
SAME(BOUNDED);
SAME(IN_PROGRESS);
SAME(FAILED);
SAME(CANCELLED);
SAME(INFERRED);
SAME(UNRESOLVED);
SAME(ANY_SOURCE);
SAME(ANY_TAG);
SAME(UNTIMED);
SAME(RELEASED);
SAME(ROOT);
SAME(NULL_COMM);

/* A thread's records interleave with other threads', so what comes ahead of a call waits here. */
struct caller {
    uint32_t tid, index;
    uint64_t id, enter_ns; /* of its last call, whose further rows share them */
    uint32_t site;
    VEC(struct record_done) done;
    struct comm_draft draft;
    bool has_stack;
    struct record_stack stack;
};

static void caller_free(struct caller *caller)
{
    VEC_FREE(caller->done);
    comm_draft_free(&caller->draft);
    free(caller);
}

/* A program may start threads without end; those with nothing waiting can be made again. */
static void forget_idle_callers(struct resolver *resolver)
{
    struct map kept = {0};

    MAP_EACH (entry, &resolver->threads) {
        struct caller *caller = (struct caller *)(uintptr_t)entry->value;
        if (caller->done.count || caller->draft.groups[0].count || caller == resolver->last_caller)
            map_put(&kept, entry->key, entry->value);
        else
            caller_free(caller);
    }
    map_free(&resolver->threads);
    resolver->threads = kept;
}

static struct caller *caller_of(struct resolver *resolver, uint32_t tid, const char *name)
{
    struct caller *caller = resolver->last_caller;

    if (!caller || caller->tid != tid)
        caller = map_get_pointer(&resolver->threads, tid);
    if (!caller) {
        if (resolver->threads.count >= MOST_CALLERS)
            forget_idle_callers(resolver);
        caller = alloc_zeroed(1, sizeof *caller);
        caller->tid = tid;
        caller->index = resolver->hooks.thread(resolver->hooks.context, (int32_t)tid, name);
        map_put_pointer(&resolver->threads, tid, caller);
    }
    return resolver->last_caller = caller;
}

static struct mpitrace_amount amount_of(const struct amount *amount)
{
    return (struct mpitrace_amount){amount->count, amount->element_bytes, amount->bytes};
}

/* Fills in all of an event that its row decides. */
static void apply_row(const struct resolver *resolver, const struct row *row, struct mpitrace_event *event)
{
    const struct known_comm *comm = comms_find(&resolver->comms, row->comm);

    event->role = (uint8_t)row->role;
    event->operation = row->operation             ? row->operation
                       : row->flags & ROW_OWN_SRC ? FN_Send_init
                       : row->flags & ROW_OWN_DST ? FN_Recv_init
                                                  : event->function;
    event->flags = row->flags & EVENT_FLAGS;
    event->rank = resolver->rank;
    event->comm = comm ? comm->index : 0;
    event->handle = row->handle;
    event->tag = row->tag;
    event->src = row->src;
    event->dst = row->dst;
    event->gsrc = row->flags & ROW_OWN_SRC ? resolver->rank : comm_peer(comm, row->src);
    event->gdst = row->flags & ROW_OWN_DST ? resolver->rank : comm_peer(comm, row->dst);
    event->send = amount_of(&row->send);
    event->recv = amount_of(&row->recv);
    if ((event->src >= 0 && event->gsrc < 0) || (event->dst >= 0 && event->gdst < 0))
        event->flags |= row->flags & ROW_FAILED ? 0 : MPITRACE_UNRESOLVED;
}

static void emit(struct resolver *resolver, const struct mpitrace_event *event)
{
    uint32_t flags = event->flags;

    if (event->id != MPITRACE_NO_ID && !(flags & MPITRACE_PENDING)) {
        resolver->counts[COUNT_UNRESOLVED] += !!(flags & MPITRACE_UNRESOLVED);
        resolver->counts[COUNT_INFERRED] += !!(flags & MPITRACE_INFERRED);
        resolver->counts[COUNT_UNSEEN] += !!(flags & MPITRACE_UNSEEN);
        resolver->counts[COUNT_BOUNDED] += !!(flags & MPITRACE_BOUNDED);
    }
    resolver->sink->event(resolver->sink, event);
}

static void end_request(struct resolver *resolver, struct request *request, struct outcome outcome,
                        int64_t done_ns, uint64_t done_id)
{
    struct mpitrace_event *event = &request->event;
    struct row *row = &request->row;
    uint32_t leak = outcome.flags & MPITRACE_LEAKED
                        ? MPITRACE_LEAKED | (request->overwritten ? MPITRACE_OVERWRITTEN : 0)
                        : 0;

    /* The MPICH family leaves the status of an MPI_Isendrecv blank. */
    if (function_get(event->function)->class == CLASS_SENDRECV && !outcome.bytes &&
        resolver->slot->layout.abi != ABI_OPENMPI)
        outcome.flags |= ROW_UNRESOLVED;
    /* Leftovers of a send are no status: only a receive is believed to be cancelled on their word. */
    if (outcome.flags & ROW_BOUNDED && row->role != ROW_RECV)
        outcome.flags &= ~ROW_CANCELLED;
    /* Deleting it takes messages of the library's own, which use freed requests. */
    if (outcome.flags & ROW_LEFTOVER && resolver->comm_lingers && resolver->slot->layout.abi != ABI_OPENMPI)
        outcome.flags |= ROW_INFERRED;
    row->flags &= ~ROW_PENDING;
    row_complete(row, &outcome);
    apply_row(resolver, row, event);
    event->kind = MPITRACE_DONE;
    event->flags |= leak;
    event->done_ns = done_ns > event->exit_ns ? done_ns : event->exit_ns;
    event->done_id = done_id;
    emit(resolver, event);
    if (leak)
        resolver->hooks.leak(resolver->hooks.context, event);
    requests_remove(&resolver->requests, request);
}

static bool is_shared(const struct resolver *resolver, uint64_t handle)
{
    return resolver->slot->layout.abi == ABI_MPICH ? handle >> 30 == HANDLE_BUILTIN
                                                   : handle == resolver->slot->known[KNOWN_SHARED_REQUEST];
}

static void end_handle(struct resolver *resolver, const struct record_done *done, int64_t done_ns,
                       uint64_t done_id)
{
    struct request *request = requests_find(&resolver->requests, done->request, done->variable);
    struct outcome outcome = done->outcome;

    /* After a loss this may be the end of a forgotten request. The one found was complete from the start. */
    if (request && resolver->lost_records && request->variable != done->variable &&
        is_shared(resolver, done->request)) {
        outcome.flags |= ROW_BOUNDED;
        done_id = MPITRACE_NO_ID;
    }
    while (request) {
        struct request *sibling = requests_sibling(&resolver->requests, request);
        end_request(resolver, request, outcome, done_ns, done_id);
        request = sibling;
    }
}

static int by_age(const void *a, const void *b)
{
    const struct mpitrace_event *left = &(*(struct request *const *)a)->event,
                                *right = &(*(struct request *const *)b)->event;

    return left->id != right->id ? (left->id > right->id) - (left->id < right->id)
                                 : (int)(left->part - right->part);
}

static void end_open(struct resolver *resolver, bool only_shared, uint32_t flags, int64_t now_ns)
{
    VEC(struct request *) open = {0};

    VEC_EACH (request, resolver->requests.pool)
        if (request->open && (!only_shared || is_shared(resolver, request->handle)))
            *VEC_PUSH(open) = request;
    if (open.count)
        qsort(open.at, open.count, sizeof *open.at, by_age);
    VEC_EACH (request, open)
        end_request(resolver, *request, (struct outcome){.flags = flags}, now_ns, MPITRACE_NO_ID);
    VEC_FREE(open);
}

void resolver_give_up(struct resolver *resolver, int64_t now_ns)
{
    end_open(resolver, false, ROW_UNSEEN, now_ns);
    MAP_EACH (entry, &resolver->threads)
        ((struct caller *)(uintptr_t)entry->value)->done.count = 0;
}

void resolver_end_shared(struct resolver *resolver, int64_t now_ns)
{
    end_open(resolver, true, ROW_BOUNDED | ROW_UNRESOLVED, now_ns);
}

void resolver_gap(struct resolver *resolver, enum mpitrace_gap kind, int64_t start_ns, int64_t end_ns,
                  int64_t value)
{
    emit(resolver, &(struct mpitrace_event){.kind = MPITRACE_GAP,
                                            .rank = resolver->rank,
                                            .id = MPITRACE_NO_ID,
                                            .done_id = MPITRACE_NO_ID,
                                            .enter_ns = start_ns,
                                            .exit_ns = end_ns > start_ns ? end_ns : start_ns,
                                            .tag = -1,
                                            .src = -1,
                                            .dst = -1,
                                            .gsrc = -1,
                                            .gdst = -1,
                                            .name = kind,
                                            .value = value});
}

void resolver_catch_up(struct resolver *resolver, uint32_t lost_rows, uint32_t lost_records, int64_t now_ns)
{
    /* Threads may deliver their counts out of order. */
    int32_t rows = (int32_t)(lost_rows - resolver->lost_rows);

    if ((int32_t)(lost_records - resolver->lost_records) > 0) {
        /* A completion may be among the lost, and its handle's next one would then end the wrong request. */
        resolver->lost_records = lost_records;
        resolver_give_up(resolver, now_ns);
    }
    if (rows > 0) {
        resolver->lost_rows = lost_rows;
        resolver->next_id += (uint64_t)rows;
        resolver->counts[COUNT_LOST] += (uint64_t)rows;
        resolver_gap(resolver, MPITRACE_GAP_LOST, resolver->last_ns, now_ns, rows);
        resolver->last_ns = now_ns;
    }
}

static void open_request(struct resolver *resolver, const struct record_call *call,
                         const struct mpitrace_event *event)
{
    bool muted = resolver->slot->mode & MODE_MUTED;
    /* With several threads, the record of the earlier request's end may still be on its way. */
    bool missed = resolver->incomplete && resolver->slot->threads <= 1 && !event->part &&
                  !is_shared(resolver, call->request);
    struct request *request;

    /* It could not have been started again, nor its handle given out anew, had it not ended. */
    while ((missed || function_get(call->function)->class == CLASS_START) &&
           (request = requests_find(&resolver->requests, call->request, 0)))
        end_request(resolver, request, (struct outcome){.flags = ROW_BOUNDED | ROW_UNRESOLVED},
                    event->enter_ns, MPITRACE_NO_ID);
    emit(resolver, event);
    while (!(request = requests_add(&resolver->requests, call->request, call->variable)))
        end_open(resolver, false, ROW_UNSEEN, event->exit_ns);
    request->row = call->row;
    request->event = *event;
    if (resolver->slot->layout.abi == ABI_UNKNOWN)
        end_request(resolver, request, (struct outcome){.flags = ROW_UNSEEN}, event->exit_ns, MPITRACE_NO_ID);
    else if (muted && is_shared(resolver, call->request))
        end_request(resolver, request, (struct outcome){.flags = ROW_BOUNDED | ROW_UNRESOLVED},
                    event->exit_ns, MPITRACE_NO_ID);
}

static void take_call(struct resolver *resolver, struct caller *caller, const struct record_call *call)
{
    const struct function *function = function_get(call->function);
    bool has_row = !(function->flags & FN_QUIET) && !(call->row.flags & ROW_HIDDEN);
    /* When a call's first rows were filtered out or lost, the next is the first. */
    bool first = !call->part || caller->enter_ns != call->enter_ns;
    struct mpitrace_event event = {.kind = MPITRACE_CALL,
                                   .function = (uint16_t)call->function,
                                   .thread = caller->index,
                                   .part = first ? 0 : call->part,
                                   .enter_ns = (int64_t)call->enter_ns,
                                   .exit_ns = (int64_t)call->exit_ns,
                                   .done_id = MPITRACE_NO_ID};

    if (first) {
        caller->enter_ns = call->enter_ns;
        caller->id = has_row ? resolver->next_id++ : MPITRACE_NO_ID;
        caller->site = resolver->hooks.site(resolver->hooks.context, call->return_address,
                                            caller->has_stack ? &caller->stack : NULL);
    }
    caller->has_stack = false;
    resolver->last_ns = event.exit_ns;
    VEC_EACH (done, caller->done)
        end_handle(resolver, done, event.exit_ns, caller->id);
    caller->done.count = 0;
    resolver->comm_lingers =
        resolver->requests.count && (resolver->comm_lingers || function->class == CLASS_COMM_FREE);
    if (call->row.flags & ROW_HIDDEN)
        return;
    if (function->class == CLASS_FINALIZE && !(call->row.flags & (ROW_FAILED | ROW_IN_PROGRESS))) {
        resolver->finalized = true;
        end_open(resolver, false, ROW_UNSEEN | (resolver->incomplete ? 0 : MPITRACE_LEAKED), event.exit_ns);
    }
    event.id = caller->id;
    event.site = caller->site;
    event.value = function->class == CLASS_PCONTROL ? call->row.value : 0;
    apply_row(resolver, &call->row, &event);
    resolver->counts[COUNT_CALLS] += has_row;
    resolver->further_rows += has_row && !first;
    if (event.flags & MPITRACE_PENDING)
        open_request(resolver, call, &event);
    else
        emit(resolver, &event);
}

void resolver_take(void *context, const void *record, size_t bytes)
{
    static const size_t sizes[] = {
        [RECORD_CALL] = sizeof(struct record_call),    [RECORD_DONE] = sizeof(struct record_done),
        [RECORD_STACK] = sizeof(struct record_stack),  [RECORD_MEMBERS] = sizeof(struct record_members),
        [RECORD_COMM] = sizeof(struct record_comm),    [RECORD_WORLD] = sizeof(struct record_world),
        [RECORD_THREAD] = sizeof(struct record_thread)};
    struct resolver *resolver = context;
    const struct record_head *head = record;
    const struct record_call *call = record;
    const struct record_done *done = record;
    const struct record_world *world = record;

    if (bytes < sizeof *head || head->kind >= COUNT_OF(sizes) || bytes != sizes[head->kind])
        return;
    if (head->lost_records != resolver->lost_records ||
        (head->kind == RECORD_CALL && head->lost_rows != resolver->lost_rows))
        resolver_catch_up(resolver, head->kind == RECORD_CALL ? head->lost_rows : resolver->lost_rows,
                          head->lost_records,
                          head->kind == RECORD_CALL ? (int64_t)call->enter_ns : resolver->last_ns);
    char name[sizeof((struct record_thread *)0)->name + 1] = "";
    if (head->kind == RECORD_THREAD)
        memcpy(name, ((const struct record_thread *)record)->name, sizeof name - 1);
    struct caller *caller = caller_of(resolver, head->tid, *name ? name : NULL);
    switch (head->kind) {
    case RECORD_CALL:
        take_call(resolver, caller, call);
        break;
    case RECORD_DONE:
        if (done->alone_ns)
            end_handle(resolver, done, (int64_t)done->alone_ns, MPITRACE_NO_ID);
        else
            *VEC_PUSH(caller->done) = *done;
        break;
    case RECORD_STACK:
        caller->stack = *(const struct record_stack *)record;
        caller->has_stack = true;
        break;
    case RECORD_MEMBERS:
        comm_draft_add(&caller->draft, record);
        break;
    case RECORD_COMM:
        comms_add(&resolver->comms, resolver->job, record, &caller->draft, resolver->rank);
        break;
    case RECORD_WORLD:
        resolver->hooks.world(resolver->hooks.context, world->rank, world->size);
        break;
    default:
        break;
    }
}

/* What the arguments alone tell: a receive's size is what was posted. */
static struct record_call call_in_progress(const struct thread *thread, uint32_t part, int64_t now_ns)
{
    const struct function *function = function_get(thread->function);
    struct record_call call = {.function = thread->function,
                               .part = part,
                               .enter_ns = thread->enter_ns,
                               .exit_ns =
                                   (uint64_t)now_ns > thread->enter_ns ? (uint64_t)now_ns : thread->enter_ns,
                               .return_address = thread->return_address,
                               .row = thread->rows[part]};

    call.row.flags = (call.row.flags & ~ROW_PENDING) | ROW_IN_PROGRESS;
    if (function->class == CLASS_PROBE || function->flags & FN_PERSISTENT)
        row_void(&call.row, 0);
    return call;
}

size_t resolver_describe(struct resolver *resolver, const struct thread *thread, int64_t now_ns,
                         struct mpitrace_event *rows)
{
    size_t count = thread->row_count > 1 ? 2 : 1;

    for (uint32_t part = 0; part < count; part++) {
        struct record_call call = call_in_progress(thread, part, now_ns);
        rows[part] = (struct mpitrace_event){
            .kind = MPITRACE_CALL,
            .function = (uint16_t)call.function,
            .part = part,
            .thread = caller_of(resolver, thread->tid, NULL)->index,
            .site = resolver->hooks.site(resolver->hooks.context, call.return_address, NULL),
            .id = MPITRACE_NO_ID,
            .done_id = MPITRACE_NO_ID,
            .enter_ns = (int64_t)call.enter_ns,
            .exit_ns = (int64_t)call.exit_ns};
        apply_row(resolver, &call.row, &rows[part]);
    }
    return count;
}

void resolver_interrupt(struct resolver *resolver, const struct thread *thread, int64_t now_ns)
{
    struct caller *caller = caller_of(resolver, thread->tid, NULL);

    /* It has returned after all. */
    if (caller->enter_ns == thread->enter_ns)
        return;
    for (uint32_t part = 0; part < (thread->row_count > 1 ? 2 : 1); part++) {
        struct record_call call = call_in_progress(thread, part, now_ns);
        take_call(resolver, caller, &call);
    }
}

void resolver_free(struct resolver *resolver)
{
    MAP_EACH (entry, &resolver->threads)
        caller_free((struct caller *)(uintptr_t)entry->value);
    map_free(&resolver->threads);
    comms_free(&resolver->comms);
    requests_free(&resolver->requests);
}
