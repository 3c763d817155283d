/* Names places in code, through a helper that has the rights of the job's owner. */
#pragma once

#include "event/job.h"
#include "target/process.h"

struct symbolizer;

/* Starts the helper while process still has its view of the files. job must outlive the symbolizer. */
struct symbolizer *symbolizer_open(struct job *job, const struct process *process);
/* Waits a bounded time for the names that are still due. */
void symbolizer_close(struct symbolizer *symbolizer);

/* Adds an ELF file to job->modules, once, and returns its index. Keeps a copy of fd; parses nothing yet. */
uint32_t symbolizer_add_module(struct symbolizer *symbolizer, int fd, const char *path);
/*
 * Asks for the names of the sites that were added to the job since the last call, and fills in those that
 * have arrived, with their modules' build ids. Never waits. A site's offset lies inside the instruction that
 * it stands for: for a call, that is the return address less one.
 */
void symbolizer_poll(struct symbolizer *symbolizer);
/* Polls until no name is due; false if the time ran out first. */
bool symbolizer_wait(struct symbolizer *symbolizer, int64_t timeout_ns);

/* How to get from a frame to its caller's on x86-64. The return address is at the frame address - 8. */
struct frame_rule {
    bool from_rbp;      /* the frame address counts from rbp, not rsp */
    int32_t offset;     /* frame address = that register + offset */
    int32_t rbp_offset; /* where the caller's rbp is saved, from the frame address; 0 if rbp is unchanged */
};

/*
 * From the module's unwind tables; cached. Waits for the helper on a miss. False when there is no such rule,
 * or, with errno EAGAIN, when the helper did not answer this time.
 */
bool symbolizer_frame_rule(struct symbolizer *symbolizer, uint32_t module, uint64_t offset,
                           struct frame_rule *rule);
