#include "target/abi.h"

#include <limits.h>

#define UNDEFINED_RANK (-32766)

static const struct {
    const char *name;
    struct constants constants;
    __u64 world, comm_null, request_null, no_op; /* Open MPI's are addresses */
} abis[] = {
    /* No argument may be taken for one of these. */
    [ABI_UNKNOWN] = {"unknown",
                     {INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, 0, 8, 0, 0, 0},
                     0,
                     0,
                     0,
                     0},
    [ABI_OPENMPI] = {"Open MPI", {-1, -1, -2, -4, UNDEFINED_RANK, 18, 1, 0, 8, 24, 4, 8}, 0, 0, 0, 0},
    [ABI_MPICH] = {"MPICH",
                   {-2, -1, -1, -3, UNDEFINED_RANK, 17, -1, 1, 4, 20, 12, 16},
                   0x44000000,
                   0x04000000,
                   0x2c000000,
                   0x5800000e},
    [ABI_STANDARD] = {"standard",
                      {-1, -2, -3, -4, UNDEFINED_RANK, 19, 1, 0, 8, 32, 4, 8},
                      STANDARD_WORLD,
                      0x100,
                      0x180,
                      0x3d},
};

static struct anchor constant(__u64 value)
{
    return (struct anchor){.value = value, .kind = value ? ANCHOR_VALUE : ANCHOR_NONE};
}

void abi_describe(struct layout *layout, enum abi abi)
{
    *layout = (struct layout){.abi = abi, .constants = abis[abi].constants};
    layout->known[KNOWN_WORLD] = constant(abis[abi].world);
    layout->known[KNOWN_COMM_NULL] = constant(abis[abi].comm_null);
    layout->known[KNOWN_REQUEST_NULL] = constant(abis[abi].request_null);
    layout->known[KNOWN_NO_OP] = constant(abis[abi].no_op);
}

const char *abi_name(enum abi abi)
{
    return abis[abi].name;
}
