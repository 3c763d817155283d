/* What the lessons share: calls into the puppet, and searches of its memory. */
#pragma once

#include "base/alloc.h"
#include "learn/learn.h"
#include "target/maps.h"
#include "target/puppet.h"

#define OBJECT_BYTES 2048 /* how far into an object to look */
#define ODD_TAG 0x5a1b

/* The kinds of object in an MPICH handle. */
enum {
    KIND_COMM = 1,
    KIND_GROUP = 2,
    KIND_TYPE = 3,
    KIND_WINDOW = 8,
    KIND_REQUEST = 11
};

struct lesson {
    struct puppet main;
    struct puppet copy; /* for experiments that may crash */
    const struct image *image;
    uint64_t base;
    struct learned *learned;
    struct layout *layout;
    uint64_t world, byte, info_null, comm; /* handles; comm is a duplicate of world */
    uint64_t used;                         /* of the scratch memory */
};

/* MPI(lesson, "Comm_dup", comm, out): true if the library has the function and it succeeded. */
#define ARGUMENTS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))
#define MPI(lesson, name, ...) lesson_call(lesson, &(lesson)->main, name, ARGUMENTS(__VA_ARGS__))
#define MPI_IN_COPY(lesson, name, ...) lesson_call(lesson, &(lesson)->copy, name, ARGUMENTS(__VA_ARGS__))
/* For a function whose last argument receives a handle: gives the handle, or 0. */
#define MPI_MAKE(lesson, name, ...) lesson_make(lesson, name, ARGUMENTS(__VA_ARGS__))

bool lesson_call(struct lesson *lesson, struct puppet *puppet, const char *name, const uint64_t *arguments,
                 size_t count);
uint64_t lesson_make(struct lesson *lesson, const char *name, const uint64_t *arguments, size_t count);
/* Memory in the puppet, which holds a copy of data unless that is NULL. */
uint64_t lesson_store(struct lesson *lesson, const void *data, size_t bytes);
uint64_t lesson_handle_at(const struct lesson *lesson, uint64_t address);
/* Makes sure of a live copy. */
bool lesson_copy(struct lesson *lesson);

struct anchor lesson_anchor(const struct lesson *lesson, const char *symbol);
uint64_t lesson_resolve(const struct lesson *lesson, struct anchor anchor);
int lesson_maps(const struct lesson *lesson, struct maps *maps);

/* The first offset after "after" at which an object holds these bytes, at a multiple of step; or 0. */
uint32_t lesson_search(const struct lesson *lesson, uint64_t object, uint32_t after, const void *value,
                       size_t bytes, uint32_t step);
uint32_t lesson_search_word(const struct lesson *lesson, uint64_t object, uint32_t after, uint64_t value);

/* Visits each aligned 32-bit place in the pages of a range that were touched, until visit returns true. */
struct place {
    uint64_t address;
    uint64_t word; /* the 64 bits from there */
};
bool lesson_scan(const struct lesson *lesson, uint64_t start, uint64_t size,
                 bool (*visit)(void *context, struct place place), void *context);
bool lesson_scan_library(const struct lesson *lesson, bool (*visit)(void *context, struct place place),
                         void *context);

/* The offset of the int in object that getter(handle, &value) reports. With flag: whose lowest bit it does.
 */
uint32_t lesson_poke(struct lesson *lesson, const char *getter, uint64_t handle, uint64_t object, bool flag);

/* The MPICH family's handles. learn_pool is given one of that kind that is indirect, if it can be. */
void learn_pool(struct lesson *lesson, enum pool_id id, uint64_t handle);
bool lesson_is_indirect(const struct lesson *lesson, uint64_t handle);
uint64_t lesson_object(const struct lesson *lesson, enum pool_id id, uint64_t handle);
bool lesson_is_object(const struct lesson *lesson, uint64_t address, unsigned kind);

/* The lessons, in order. */
void learn_types(struct lesson *lesson);
void learn_comms(struct lesson *lesson);
void learn_requests(struct lesson *lesson);
void learn_leftovers(struct lesson *lesson);
void learn_persistent(struct lesson *lesson);
void learn_free_functions(struct lesson *lesson);
void learn_topologies(struct lesson *lesson);
void learn_windows(struct lesson *lesson);

/* Receives a message from ourselves and waits for it. Gives the request's object, now freed, or 0. */
uint64_t lesson_receive(struct lesson *lesson, int tag);
