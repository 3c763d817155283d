/* Judges a snapshot and prints the outcome. */
#pragma once

#include <stdio.h>

#include "stuck/snapshot.h"

void stuck_print(FILE *out, const struct snapshot *snapshot);
/* One line. */
void stuck_print_json(FILE *out, const struct snapshot *snapshot);
