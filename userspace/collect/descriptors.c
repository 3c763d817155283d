#include "collect/descriptors.h"

static const uint8_t shapes[] = {
    [CLASS_SEND] = SHAPE_MESSAGE,
    [CLASS_RECV] = SHAPE_MESSAGE,
    [CLASS_SENDRECV] = SHAPE_MESSAGE,
    [CLASS_PROBE] = SHAPE_PROBE,
    [CLASS_COMPLETE] = SHAPE_COMPLETE,
    [CLASS_START] = SHAPE_START,
    [CLASS_REQUEST_FREE] = SHAPE_RELEASE,
    [CLASS_BARRIER] = SHAPE_ALL,
    [CLASS_BCAST] = SHAPE_FROM_ROOT,
    [CLASS_SCATTER] = SHAPE_FROM_ROOT,
    [CLASS_REDUCE] = SHAPE_TO_ROOT,
    [CLASS_GATHER] = SHAPE_TO_ROOT,
    [CLASS_ALLREDUCE] = SHAPE_ALL,
    [CLASS_ALLGATHER] = SHAPE_ALL,
    [CLASS_ALLTOALL] = SHAPE_ALL,
    [CLASS_REDUCE_SCATTER] = SHAPE_REDUCE_SCATTER,
    [CLASS_SCAN] = SHAPE_ALL,
    [CLASS_NEIGHBOR] = SHAPE_NEIGHBOR,
    [CLASS_COMM_MAKE] = SHAPE_MAKE_COMM,
    [CLASS_COMM_FREE] = SHAPE_CHANGE_COMM,
    [CLASS_COMM_NAME] = SHAPE_CHANGE_COMM,
    [CLASS_RMA] = SHAPE_ACCESS,
    [CLASS_RMA_SYNC] = SHAPE_ACCESS,
    [CLASS_FILE] = SHAPE_ACCESS,
    [CLASS_INIT] = SHAPE_INIT,
    [CLASS_FINALIZE] = SHAPE_FINALIZE,
    [CLASS_PCONTROL] = SHAPE_MARK,
};

static uint8_t position(const struct function *function, char role)
{
    const char *found = strchr(function->arguments, role);

    return found ? (uint8_t)(found - function->arguments + 1) : 0;
}

static struct side_arguments side(const struct function *function, const char *roles)
{
    return (struct side_arguments){position(function, roles[0]), position(function, roles[1]),
                                   position(function, roles[2]), position(function, roles[3]),
                                   position(function, roles[4]), position(function, roles[5]),
                                   position(function, roles[6])};
}

static uint8_t traits(const struct function *function)
{
    return (function->flags & FN_QUIET ? TRAIT_QUIET : 0) |
           (function->flags & FN_PERSISTENT ? TRAIT_PERSISTENT : 0) |
           (function->flags & FN_POLL ? TRAIT_POLL : 0) |
           (function->flags & FN_BOTH_WAYS ? TRAIT_BOTH_WAYS : 0) |
           (function == function_get(FN_Cancel) ? TRAIT_CANCEL : 0) |
           (function->class == CLASS_FILE ? TRAIT_FILE : 0) |
           (function->class == CLASS_BCAST || function->class == CLASS_REDUCE ? TRAIT_PAIRS : 0);
}

struct descriptor descriptor_build(const struct function *function)
{
    uint8_t count = (uint8_t)strlen(function->arguments);
    struct descriptor descriptor = {
        .shape = shapes[function->class],
        .traits = traits(function),
        .stack_arguments = count > REGISTER_ARGUMENTS ? count - REGISTER_ARGUMENTS : 0,
        .send = side(function, "bnvtwgd"),
        .recv = side(function, "BNVTWGs"),
        .root = position(function, 'r'),
        .comm = position(function, 'c'),
        .made_comm = position(function, 'C'),
        .freed_comm = position(function, 'f'),
        .object = position(function, 'x'),
        .made_object = position(function, 'X'),
        .freed_object = position(function, 'F'),
        .made_message = position(function, 'm'),
        .message = position(function, 'M'),
        .partitions = position(function, 'p'),
        .operation = position(function, 'a'),
        .made_request = position(function, 'q'),
        .requests = position(function, 'Q'),
        .length = position(function, 'k'),
        .status = position(function, 'u'),
        .statuses = position(function, 'U'),
        .flag = position(function, 'l'),
        .index = position(function, 'i'),
        .indices = position(function, 'I'),
        .found = position(function, 'o'),
    };

    if (function->flags & FN_BOTH_WAYS) {
        descriptor.recv.count = descriptor.send.count;
        descriptor.recv.counts = descriptor.send.counts;
        descriptor.recv.type = descriptor.send.type;
    }
    return descriptor;
}
