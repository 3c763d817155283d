/* The members of a communicator. */
#pragma once

#include "stuck/space.h"

struct members {
    /* World ranks, -1 for processes of another job. remote is empty unless it is an inter-communicator. */
    VEC(int32_t) local, remote;
    char name[64];
};
