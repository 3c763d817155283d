/* The files of an export that has several. They appear together or not at all. */
#pragma once

#include "base/result_file.h"
#include "input/input.h"

struct folder {
    const struct input *input;
    const char *path;
    bool failed;
    VEC(struct result_file) files;
};

/* Makes the folder if need be. All three print their errors. */
bool folder_open(struct folder *folder, const struct input *input, const char *path);
/* NULL on failure, and for a file that is part of the input. */
FILE *folder_add(struct folder *folder, const char *name);
bool folder_close(struct folder *folder);
