/* Finds the files that INPUT... names, and tells their kinds by their contents. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/alloc.h"

enum file_kind {
    FILE_OTHER,
    FILE_RECORDING,
    FILE_LOG,
    FILE_SUMMARY,
};

struct file {
    enum file_kind kind;
    bool named; /* by the user, and not only found in a folder */
    char *name; /* for messages */
    char *path; /* can be read many times: a copy of a pipe, a gzipped recording or UTF-16 text */
    int copy_fd;
    dev_t device;
    ino_t inode;
};

struct files {
    VEC(struct file) list;
    VEC(char *) warnings;
};

/* Adds a file, or those of a folder. Returns NULL, or a sentence that the caller frees. */
char *files_add(struct files *files, const char *path);
void files_warn(struct files *files, const char *format, ...) __attribute__((format(printf, 2, 3)));
size_t files_count(const struct files *files, enum file_kind kind);
void files_free(struct files *files);
