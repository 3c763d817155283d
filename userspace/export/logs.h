/* The per-rank logs and the summary, as the tracer would have written them. */
#pragma once

#include "input/input.h"

/* False after printing why. */
bool export_logs(struct input *input, const char *folder_path);
