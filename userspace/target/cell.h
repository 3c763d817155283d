/* Confines a helper. */
#pragma once

#include "target/helper.h"

/* A private, writable folder in CELL_EXECUTE. */
#define CELL_SCRATCH "/dev/shm"

/* process_folder is the /proc folder of the process whose files to see. It and all above it get closed. */
int cell_enter(enum helper_cell cell, const struct owner *owner, int process_folder);
