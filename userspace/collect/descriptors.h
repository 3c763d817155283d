/* Turns the table of MPI functions into what the capture programs read. */
#pragma once

#include "bpf/records.h"
#include "mpi/functions.h"

struct descriptor descriptor_build(const struct function *function);
