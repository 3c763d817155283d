/* Where the results of reading an input go. */
#pragma once

#include "base/result_file.h"
#include "input/arguments.h"

/* What to call a result by default: the first input's name without folder and extension. The caller frees it.
 */
char *input_arguments_stem(const struct input_arguments *arguments);
/* As result_file_open, but it refuses a file of the input. */
bool input_result_open(const struct input *input, struct result_file *file, const char *path);
