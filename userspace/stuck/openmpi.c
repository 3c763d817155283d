#include "stuck/openmpi.h"

#include <string.h>

#include "event/job.h"

#define CLASS_PARENT 8
#define CLASS_SIZE 56

/* What follows the object header in ompi_group_t. */
struct group {
    int32_t size, rank, index, padding;
    uint64_t processes;
};

struct process_name {
    uint32_t job, rank;
};

static bool is_named(const struct space *space, uint64_t class, const char *name)
{
    char found[64];
    size_t bytes = strlen(name) + 1;

    return class && space_read(space, space_word(space, class), found, bytes) && !memcmp(found, name, bytes);
}

bool openmpi_is_a(const struct space *space, uint64_t object, const char *name)
{
    return object && is_named(space, space_word(space, object), name);
}

uint64_t openmpi_class_size(const struct space *space, uint64_t class, const char *name)
{
    for (int depth = 0; class && depth < 16; depth++, class = space_word(space, class + CLASS_PARENT)) {
        uint64_t size = space_word(space, class + CLASS_SIZE);
        if (is_named(space, class, name))
            return size <= OPENMPI_MAX_OBJECT ? size : 0;
    }
    return 0;
}

static bool read_name(const struct space *space, uint64_t process, struct process_name *name)
{
    uint64_t at = openmpi_class_size(space, space_word(space, process), "opal_list_item_t");

    return at && space_read(space, process + at, name, sizeof *name);
}

static bool read_group(const struct space *space, uint64_t address, struct members *members, bool remote)
{
    uint64_t header = openmpi_class_size(space, space_word(space, address), "opal_object_t");
    struct process_name self, name;
    struct group group;

    if (!read_name(space, space_word(space, space_variable(space, "ompi_proc_local_proc")), &self) ||
        !space_read(space, address + header, &group, sizeof group) || group.size < 1 ||
        group.size > JOB_MAX_RANKS)
        return false;
    for (int32_t i = 0; i < group.size; i++) {
        uint64_t process = space_word(space, group.processes + 8 * (uint64_t)i);
        /* A peer without a descriptor yet is packed into the pointer: rank, job family, job, and a 1. */
        if (process & 1)
            name = (struct process_name){(uint32_t)((process & 0xffff0000) | (process >> 1 & 0x7fff)),
                                         (uint32_t)(process >> 32)};
        else if (!read_name(space, process, &name))
            return false;
        int32_t rank = name.job == self.job && name.rank < JOB_MAX_RANKS ? (int32_t)name.rank : -1;
        if (remote)
            *VEC_PUSH(members->remote) = rank;
        else
            *VEC_PUSH(members->local) = rank;
    }
    return remote || (group.rank >= 0 && group.rank < group.size &&
                      members->local.at[group.rank] == (int32_t)self.rank);
}

/* The local group's pointer is followed by the remote group's. */
bool openmpi_read_members(const struct space *space, uint64_t comm, struct members *members)
{
    uint64_t size = openmpi_class_size(space, space_word(space, comm), "ompi_communicator_t");

    for (uint64_t at = comm; at < comm + size; at += 8) {
        uint64_t local = space_word(space, at), remote = space_word(space, at + 8);
        if (openmpi_is_a(space, local, "ompi_group_t") && openmpi_is_a(space, remote, "ompi_group_t"))
            return read_group(space, local, members, false) &&
                   (remote == local || read_group(space, remote, members, true));
    }
    return false;
}
