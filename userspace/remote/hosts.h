/* Host names, as people write them for Slurm, Open MPI and MPICH. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"
#include "base/map.h"

#define HOSTS_LIMIT 65536

/* All zeroes is an empty list. Names are "host" or "user@host", each once, and none can pass for an option.
 */
struct hosts {
    VEC(char *) names;
    struct map index;
};

/* These return NULL, or a sentence on what is wrong, which the caller frees. */
/* "a,b:4,node[01-64,70]" */
char *hosts_add_list(struct hosts *hosts, const char *list);
/* The text of a hostfile, a machinefile or a rankfile. */
char *hosts_add_file(struct hosts *hosts, const char *text, size_t bytes);
void hosts_free(struct hosts *hosts);

/* The name without its user. */
const char *hosts_machine(const char *name);
