/* The files that a process has mapped. */
#pragma once

#include "base/alloc.h"
#include "target/process.h"

struct mapping {
    uint64_t start, end;
    uint64_t offset; /* of start, in the file */
    uint64_t device, inode;
    bool executable;
    char *path; /* as the kernel shows it: for people and hints only, never to open with privilege */
};

struct maps {
    VEC(struct mapping) list; /* by address */
};

int maps_read(struct maps *maps, const struct process *process);
/* Reads the text of /proc/PID/maps, which it changes. */
void maps_parse(struct maps *maps, char *text);
void maps_free(struct maps *maps);
const struct mapping *maps_find(const struct maps *maps, uint64_t address);
/* The very file that is mapped, even if deleted or in a container. A descriptor, or a negative errno. */
int maps_open(const struct process *process, const struct mapping *mapping);
/* The path's last part. */
const char *mapping_name(const struct mapping *mapping);
/* Whether a file name is that of an MPI library's C interface, or of one of its Fortran or C++ bindings. */
bool maps_names_mpi(const char *name);
bool maps_names_binding(const char *name);
