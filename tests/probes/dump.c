/*
 * dump RECORDING: prints its marks and what happened between MPI calls, an event a line, with tabs between
 * kind, rank, thread, state, duration, value, handle, and the name or the stack from the outside in.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "mpi/functions.h"
#include "store/reader.h"

static const char *known(const char *text)
{
    return text ? text : "?";
}

static void print_stack(const struct job *job, uint32_t stack)
{
    if (!stack)
        return;
    print_stack(job, job->stacks.at[stack].caller);
    printf("%s;", known(job->sites.at[job->stacks.at[stack].site].symbol));
}

int main(int argc, char **argv)
{
    static const char *const kinds[] = {
        [MPITRACE_CALL] = "mark",   [MPITRACE_SAMPLE] = "sample",  [MPITRACE_ZONE] = "zone",
        [MPITRACE_FRAME] = "frame", [MPITRACE_LOCK] = "lock",      [MPITRACE_ALLOC] = "alloc",
        [MPITRACE_FREE] = "free",   [MPITRACE_COUNTER] = "counter"};
    char *error = NULL;
    struct reader *reader = argc == 2 ? reader_open(argv[1], &error) : NULL;

    if (!reader)
        errx(1, "%s", error ? error : "usage: dump RECORDING");
    const struct job *job = reader_job(reader);
    for (const struct mpitrace_event *event; (event = reader_next(reader));) {
        if (event->kind < MPITRACE_SAMPLE && event->function != FN_Pcontrol)
            continue;
        printf("%s\t%d\t%s\t%s\t%" PRId64 "\t%" PRId64 "\t%" PRIu64 "\t%s", kinds[event->kind], event->rank,
               known(job->threads.at[event->thread].name),
               event->flags & MPITRACE_UNTIMED       ? "untimed"
               : event->flags & MPITRACE_IN_PROGRESS ? "running"
                                                     : "ended",
               event->exit_ns - event->enter_ns, event->value, event->handle,
               event->name ? job->names.at[event->name].text : "");
        print_stack(job, event->stack);
        putchar('\n');
    }
    for (size_t rank = 0; rank < job->ranks.count; rank++)
        printf("lost\t%zu\t\t\t\t%" PRIu64 "\n", rank, job->ranks.at[rank].counts[COUNT_LOST_EXTRAS]);
    reader_close(reader);
    return 0;
}
