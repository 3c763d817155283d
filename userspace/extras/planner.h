/* Makes plans. It parses users' files, so only helpers may call it. */
#pragma once

#include <libelf.h>

#include "extras/plan.h"

void planner_make(struct plan *plan, Elf *elf, const struct wishes *wishes);
/* The helper's main function. */
int extras_serve(void);
