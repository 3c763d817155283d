/* Turns addresses in a process into entries of its job's table of sites. */
#pragma once

#include "bpf/records.h"
#include "symbols/symbolizer.h"
#include "target/maps.h"

/* The files of a job's code. They are opened early, since a rank may be gone when its last calls are read. */
struct modules {
    struct job *job;
    struct symbolizer *symbolizer;
    struct map by_file;
};

/* Set the first three, and zero the rest. */
struct sites {
    struct modules *modules;
    struct process *process;
    struct range *bindings; /* MAX_BINDINGS of them, kept up to date: code to unwind out of */

    struct range own_binding; /* the MPI library, if it holds its Fortran binding */
    struct maps maps;
    int64_t read_ns;
    struct map by_address;
};

void sites_refresh(struct sites *sites);
uint32_t sites_find(struct sites *sites, uint64_t address);
/* The line that made a call: the user's, where stack leads out of a binding. stack may be NULL. */
uint32_t sites_of_call(struct sites *sites, uint64_t return_address, const struct record_stack *stack);
void sites_free(struct sites *sites);
void modules_free(struct modules *modules);
