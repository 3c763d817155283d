/*
 * Where one build of an MPI library keeps what the tracer reads. The constants come from its ABI; all else is
 * learned by running the library (target/learn.h), so every value is untrusted. An offset of 0 is unknown,
 * since each of these objects starts with a header.
 */
#pragma once

#include <linux/types.h>

enum abi {
    ABI_UNKNOWN,
    ABI_OPENMPI,
    ABI_MPICH,
    ABI_STANDARD
};

struct constants {
    __s32 any_source, any_tag, proc_null, root, undefined, err_in_status;
    __s64 in_place, status_ignore;
    __u32 handle_bytes;
    __u32 status_bytes, tag_at, error_at;
};

/* Predefined handles, and other places that differ from process to process. */
enum known {
    KNOWN_WORLD,
    KNOWN_COMM_NULL,
    KNOWN_REQUEST_NULL,
    KNOWN_NO_OP,
    KNOWN_SHARED_REQUEST, /* stands for every small send that ended at once; MPICH's is any builtin handle */
    KNOWN_SELF_PROC,      /* Open MPI: the pointer to this process's descriptor */
    KNOWN_LAST_RECV,      /* a pointer to the request that the last blocking receive used */
    KNOWN_FREED_RECV,     /* the head of the list of freed receive requests */
    KNOWN_LIMIT
};

enum anchor_kind {
    ANCHOR_NONE,
    ANCHOR_VALUE,   /* value itself */
    ANCHOR_LIBRARY, /* value, from the library's load address */
    ANCHOR_SLOT, /* the pointer that is stored there, plus delta: the program may hold a copy of the object */
};

struct anchor {
    __u64 value;
    __s32 delta;
    __u32 kind;
};

/* The MPICH family's handles are indices into pools. Addresses count from the library's load address. */
enum pool_id {
    POOL_COMM,
    POOL_TYPE,
    POOL_REQUEST,
    POOL_WINDOW,
    POOL_LIMIT
};

struct pool {
    __u64 builtin, direct;
    __u64 table; /* of the pointer to the table of blocks */
    __u32 stride;
    __u32 next_pool; /* requests: the distance to the next pool's descriptor; 0 if unknown */
};

/* From an object, through depth pointers, to a field. */
struct path {
    __u16 depth, at[4];
};

enum members_kind {
    MEMBERS_UNKNOWN,
    MEMBERS_PROCS, /* Open MPI: a group with an array of process descriptors */
    MEMBERS_MODES, /* MPICH 4 and Intel MPI: a map inside the communicator, in one of several encodings */
    MEMBERS_GROUP, /* MPICH 5: a group with an array, or with an offset and a stride */
};

enum topology {
    TOPOLOGY_CART,
    TOPOLOGY_GRAPH,
    TOPOLOGY_DISTRIBUTED,
    TOPOLOGY_LIMIT
};

/* The top bits of a handle of the MPICH family. */
#define HANDLE_BUILTIN 1
#define HANDLE_DIRECT 2
#define HANDLE_INDIRECT 3
#define FIRST_PAIR_TYPE 0x8c000000
#define STANDARD_WORLD 0x101
#define STANDARD_SELF 0x102

#define LAYOUT_PREDEFINED_TYPES 256
#define LAYOUT_FIRST_TYPE 0x200 /* in the standard ABI */
#define LAYOUT_FIRST_POINTER 4096

struct layout {
    __u32 abi;
    struct constants constants;
    struct anchor known[KNOWN_LIMIT];
    struct pool pools[POOL_LIMIT];

    __u32 type_size;
    __u8 predefined_sizes[LAYOUT_PREDEFINED_TYPES];

    __u64 standard_world, standard_self; /* the standard ABI's two objects, from the load address */
    __u32 comm_rank, comm_inter;
    __u32 comm_size, comm_remote_size; /* not in Open MPI, which has only the groups' */
    __u32 comm_name, name_is_pointer;
    __u32 context[2], context_bytes; /* the MPICH family's two ids are swapped across an inter-communicator */

    __u32 members; /* enum members_kind */
    __u32 comm_local, comm_remote;
    __u32 group_size, group_rank, group_members, proc_name;

    struct path topology_kind, cart_dimensions, graph_index, in_degree, out_degree;
    __s32 topology_kinds[TOPOLOGY_LIMIT];

    __u32 window_members; /* Open MPI: its group. Others: its communicator. */

    __u32 request_status;
    __u32
        request_state; /* an int that is request_active in Open MPI, and not 0 in others, until completion */
    __s32 request_active;
    __u32 request_real;    /* MPICH family: the request that does the work of a started persistent one */
    __u32 message_request; /* Open MPI; elsewhere a matched message is itself a request */

    /* The arguments inside a persistent request. */
    __u32 request_kind, request_count, request_type, request_peer, request_tag, request_comm;
    __s32 kind_send, kind_recv;
    __u32 request_count_bytes;
};
