#include "mpi/functions.h"
#include "stuck/traced.h"

#define LITTLE_BYTES 65536

struct describing {
    const struct job *job;
    struct wait_rank *rank;
};

static uint32_t comm_of(const struct describing *describing, const struct mpitrace_event *row)
{
    if (!row->comm)
        return 0;
    const struct job_comm *known = &describing->job->comms.at[row->comm];
    uint32_t index = wait_rank_comm(describing->rank, row->handle);
    struct wait_comm *comm = &describing->rank->comms.at[index];
    if (index && !comm->members.ranges.count && known->members) {
        comm->key = known->key;
        comm->inter = known->first_size != known->size;
        free(comm->name);
        comm->name = known->name && *known->name ? alloc_string(known->name) : NULL;
        wait_comm_set_members(comm, known->members, (size_t)known->size);
    }
    return index;
}

static void add_message(const struct describing *describing, const struct mpitrace_event *row,
                        struct wait_messages *messages)
{
    enum function_class class = function_get(row->operation)->class;
    bool sends = row->role == MPITRACE_SEND, receives = row->role == MPITRACE_RECV || class == CLASS_PROBE;
    struct wait_message message = {.peer = WAIT_UNKNOWN, .tag = WAIT_UNKNOWN};

    if (sends || receives) {
        message = (struct wait_message){.kind = sends ? WAIT_SEND : WAIT_RECEIVE,
                                        .peer = sends                              ? row->gdst
                                                : row->flags & MPITRACE_ANY_SOURCE ? WAIT_WILDCARD
                                                                                   : row->gsrc,
                                        .tag = row->flags & MPITRACE_ANY_TAG ? WAIT_WILDCARD
                                               : row->tag < 0                ? WAIT_UNKNOWN
                                                                             : row->tag,
                                        .comm = comm_of(describing, row),
                                        .matched = function_takes(function_get(row->operation), 'M')};
    } else if (class == CLASS_SEND || class == CLASS_RECV || class == CLASS_SENDRECV) {
        return; /* its peer is MPI_PROC_NULL */
    }
    *VEC_PUSH(messages->list) = message;
}

static void add_pending(void *context, const struct mpitrace_event *row)
{
    const struct describing *describing = context;

    add_message(describing, row, &describing->rank->pending);
}

static void add_call(void *context, const struct tracee_call *call)
{
    const struct describing *describing = context;
    const struct mpitrace_event *row = call->rows;

    if (!call->row_count)
        return;
    const struct function *function = function_get(row->function);
    struct wait_thread thread = {.tid = row->thread ? describing->job->threads.at[row->thread].tid : 0,
                                 .state = THREAD_BLOCKED,
                                 .call = alloc_string(function->name),
                                 .blocked_ns =
                                     row->exit_ns > row->enter_ns ? row->exit_ns - row->enter_ns : 0,
                                 .root = WAIT_UNKNOWN};
    wait_thread_place(&thread, describing->job, row->site);
    if (function->class >= CLASS_SEND && function->class <= CLASS_PROBE) {
        for (size_t i = 0; i < call->row_count; i++)
            add_message(describing, &row[i], &thread.awaited);
    } else if (function_is_collective(function)) {
        int64_t bytes = row->recv.bytes > row->send.bytes ? row->recv.bytes : row->send.bytes;
        thread.comm = comm_of(describing, row);
        thread.little_data = bytes > 0 && bytes <= LITTLE_BYTES;
        if (function_takes(function, 'r'))
            thread.root =
                function->class == CLASS_BCAST || function->class == CLASS_SCATTER ? row->gsrc : row->gdst;
    }
    for (size_t i = 0; i < call->awaited_count; i++)
        add_message(describing, &call->awaited[i], &thread.awaited);
    if (call->unknown_count)
        *VEC_PUSH(thread.awaited.list) = (struct wait_message){.peer = WAIT_UNKNOWN, .tag = WAIT_UNKNOWN};
    /* The tracer learns of a completion only when the call returns. */
    thread.partly_done = thread.awaited.list.count > 1;
    *VEC_PUSH(describing->rank->threads) = thread;
}

void traced_counts(const struct tracee *tracee, int64_t *calls, int64_t *polls)
{
    const uint64_t *counts = job_rank(tracee->job, tracee->rank)->counts;

    *calls = *polls = 0;
    if (tracee->job->flags & JOB_FILTERED)
        return;
    /* What was lost, or passed in a pause, may have been calls; and polls lose their probes for being many.
     */
    *calls = (int64_t)(counts[COUNT_CALLS] + counts[COUNT_LOST] + counts[COUNT_PAUSED_NS]);
    *polls = (int64_t)(counts[COUNT_FAILED_POLLS] + counts[COUNT_MUTED_NS]);
}

void traced_describe(struct tracee *tracee, struct wait_rank *rank)
{
    struct describing describing = {tracee->job, rank};
    const struct job_rank *record = job_rank(tracee->job, tracee->rank);

    rank->pid = tracee->process.pid;
    rank->state = PROCESS_LIVE;
    rank->pending_known = !record->late && !record->counts[COUNT_LOST] && !record->counts[COUNT_PAUSED_NS] &&
                          !(tracee->job->flags & (JOB_FILTERED | JOB_SUMMARY_ONLY | JOB_ENTRY_ONLY));
    traced_counts(tracee, &rank->calls, &rank->polls);
    tracee_each_call(tracee, add_call, &describing);
    tracee_each_pending(tracee, add_pending, &describing);
}
