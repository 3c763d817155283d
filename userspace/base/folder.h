/*
 * Makes files where others may have planted things. All is done with the rights of whoever chose the folder,
 * through descriptors, and nothing that exists is ever opened for writing.
 */
#pragma once

#include "base/owner.h"

struct folder {
    int fd;
    char *path; /* for messages */
    struct owner chooser;
};

/*
 * Makes what is missing of path, which counts from the descriptor start. Follows only the links of root and of
 * chooser. 0 if chooser can write there, or a negative errno: -ELOOP for another's link.
 */
int folder_open(struct folder *folder, int start, const char *path, const struct owner *chooser);
/* A new subfolder: name, or name with a number. */
int folder_open_new(struct folder *folder, const struct folder *parent, const char *name);
void folder_close(struct folder *folder);

/* A new file of owner's, locked while it is open. Unless replace, -EEXIST if the name is taken. */
int folder_create(const struct folder *folder, const char *name, const struct owner *owner, unsigned mode, bool replace);
/* Whether a file with such a name is not owner's, or is being written by a tracer. */
bool folder_is_claimed(const struct folder *folder, const char *prefix, const char *suffix, const struct owner *owner);
