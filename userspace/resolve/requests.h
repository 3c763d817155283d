/* The open requests of one process, by handle. Several may share a handle: they then end oldest first. */
#pragma once

#include <stdbool.h>

#include "base/alloc.h"
#include "base/map.h"
#include "bpf/records.h"
#include "event/event.h"

#define REQUESTS_MAX (1 << 18)

struct request {
    uint64_t handle, variable;
    struct row row;
    struct mpitrace_event event;
    uint32_t next, previous; /* in the ring of those with this handle */
    bool open;
    bool overwritten; /* a later call was handed its variable */
};

/* All zeroes is an empty set. */
struct requests {
    VEC(struct request) pool; /* number 0 is unused */
    uint32_t free;
    size_t count;
    struct map oldest_of_handle, last_of_variable;
};

/* The pointers that these return last until the next requests_add. NULL when REQUESTS_MAX are open. */
struct request *requests_add(struct requests *requests, uint64_t handle, uint64_t variable);
/* The oldest with this handle, unless one of them was last stored in this very variable. NULL if none. */
struct request *requests_find(const struct requests *requests, uint64_t handle, uint64_t variable);
/* The next part of the same call, as the receive of an MPI_Isendrecv is; or NULL. */
struct request *requests_sibling(const struct requests *requests, const struct request *request);
void requests_remove(struct requests *requests, struct request *request);
void requests_free(struct requests *requests);
