/* Writes an input again as one recording and the job's summary. */
#pragma once

#include "input/input.h"

struct merged_files {
    char *recording, *summary; /* paths */
    uint64_t event_count;
};

/* Makes folder if need be. Each file appears whole or not at all. Prints its errors. Free files in any case.
 */
bool merged_files_write(struct input *input, const char *folder, struct merged_files *files);
void merged_files_free(struct merged_files *files);
