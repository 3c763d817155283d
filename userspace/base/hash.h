/* Tells files apart by their contents. Fast, and no defence against someone who wants a collision. */
#pragma once

#include <stdint.h>

/* 0 or a negative errno. Leaves the file's position alone. */
int hash_file(int fd, uint64_t hash[2]);
