/* What an ABI fixes, as opposed to what must be learned from each build. */
#pragma once

#include "bpf/layout.h"

/* Clears layout, and fills in that much. */
void abi_describe(struct layout *layout, enum abi abi);
const char *abi_name(enum abi abi);
