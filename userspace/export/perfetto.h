/* A trace for ui.perfetto.dev and Perfetto's trace processor. docs/pictures.md lists its tracks. */
#pragma once

#include <stdio.h>

#include "input/input.h"

/* Reads the input twice, and holds nothing of it but what matching found. */
void export_perfetto(struct input *input, FILE *out);
