/* Sampled stacks as "main;solve;MPI_Send 42" lines, for flamegraph.pl, speedscope and their kin. */
#pragma once

#include <stdio.h>

#include "input/input.h"

/* False after printing why, if there are no samples. */
bool export_folded(struct input *input, FILE *out);
