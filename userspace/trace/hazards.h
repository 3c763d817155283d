/* Finds what could make return probes harm a process. target/risks.h tells how they would. */
#pragma once

#include "learn/library.h"

/* Why the process must not have them, as a clause to be freed; NULL if nothing speaks against them. */
char *hazards_find(const struct process *process, const struct maps *maps, enum abi abi,
                   const struct patience *patience);
