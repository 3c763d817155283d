/* Open MPI's objects start with a pointer to their class, which holds its name, its parent and its size. */
#pragma once

#include "stuck/members.h"

#define OPENMPI_MAX_OBJECT 4096

bool openmpi_is_a(const struct space *space, uint64_t object, const char *name);
/* The size of the objects of a class, or of its ancestor of this name; 0 if it has none. */
uint64_t openmpi_class_size(const struct space *space, uint64_t class, const char *name);
bool openmpi_read_members(const struct space *space, uint64_t comm, struct members *members);
