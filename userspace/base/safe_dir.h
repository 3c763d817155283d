/*
 * Makes files where others may have planted things. All is done with the rights of whoever chose the folder,
 * through descriptors, and nothing that exists is ever opened for writing.
 */
#pragma once

#include "base/owner.h"

struct safe_dir {
    int fd;
    char *path; /* for messages */
    struct owner chooser;
};

/*
 * Makes what is missing of path, which counts from the descriptor start. Follows only the links of root and
 * of chooser. 0 if chooser can write there, or a negative errno: -ELOOP for another's link.
 */
int safe_dir_open(struct safe_dir *folder, int start, const char *path, const struct owner *chooser);
/* The same for a chooser in a container: no path or link leads out of the folder root. */
int safe_dir_open_within(struct safe_dir *folder, int root, int start, const char *path,
                         const struct owner *chooser);
/* A new subfolder: name, or name with a number. */
int safe_dir_open_new(struct safe_dir *folder, const struct safe_dir *parent, const char *name);
void safe_dir_close(struct safe_dir *folder);

/*
 * A new file of owner's, locked while it is open. -EEXIST if the name is taken; with replace, only if what
 * has that name is claimed.
 */
int safe_dir_create(const struct safe_dir *folder, const char *name, const struct owner *owner, unsigned mode,
                    bool replace);
/* Whether a file with such a name is being written by a tracer, or is not owner's; owner may be NULL. */
bool safe_dir_is_claimed(const struct safe_dir *folder, const char *prefix, const char *suffix,
                         const struct owner *owner);
