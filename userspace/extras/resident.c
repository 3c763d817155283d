#include "extras/resident.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

#define PERIOD_NS (250 * NS_PER_MS)

/* 0 if unknown, as for a process that is ending. */
static uint64_t read_pages(const struct process *process)
{
    char *text = io_read_file(process->dir_fd, "statm", 256, NULL);
    const char *second = text ? strchr(text, ' ') : NULL;
    uint64_t pages = second ? strtoull(second, NULL, 10) : 0;

    free(text);
    return pages;
}

void resident_tick(struct resident *resident, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    bool due = now_ns >= resident->due_ns;

    for (size_t i = 0; i < count; i++) {
        struct tracee *tracee = tracees[i];
        uint64_t last = map_get(&resident->pages, (uint64_t)tracee->process.pid);
        uint64_t pages =
            (due || !last) && !(tracee->job->flags & JOB_SUMMARY_ONLY) ? read_pages(&tracee->process) : 0;

        if (!pages || pages == last)
            continue;
        map_put(&resident->pages, (uint64_t)tracee->process.pid, pages);
        tracee->sink->event(tracee->sink,
                            &(struct mpitrace_event){.kind = MPITRACE_COUNTER,
                                                     .rank = tracee->rank,
                                                     .id = MPITRACE_NO_ID,
                                                     .done_id = MPITRACE_NO_ID,
                                                     .enter_ns = now_ns,
                                                     .exit_ns = now_ns,
                                                     .name = job_intern_name(tracee->job, "resident memory"),
                                                     .value = (int64_t)pages * getpagesize()});
    }
    if (due)
        resident->due_ns = now_ns + PERIOD_NS;
}

void resident_forget(struct resident *resident, const struct tracee *tracee)
{
    map_remove(&resident->pages, (uint64_t)tracee->process.pid);
}
