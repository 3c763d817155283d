/* MPI-tracer's MPITRACER_ settings: from a flag, else the tracer's environment, else the job's. */
#pragma once

#include "bpf/records.h"
#include "target/process.h"
#include "trace/settings.h"

struct variable {
    const char *name; /* without MPITRACER_ */
    const char *flag, *argument, *help;
    const char *expects; /* for an error */
    bool is_switch;      /* its flag needs no value */
};

/* NULL after the last. The index is that of settings.variables. */
const struct variable *variable_at(size_t index);

struct variables {
    char *log_dir, *log_prefix;
    bool job_chose_dir;
    bool job_chose_rows; /* how many are held in memory */
    bool absolute_time, warnings, delay, no_summary;
    int64_t threshold, log_size;
    uint8_t ignored[MAX_FUNCTIONS];
    enum abi abi;
};

/*
 * process may be NULL. A bad value of the tracer's own is an error and gives false; a bad one of the job's is
 * told and passed over.
 */
bool variables_read(struct variables *variables, const struct settings *settings, struct process *process);
void variables_free(struct variables *variables);
