/* A user's rights, and acting with them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define OWNER_MAX_GROUPS 256

struct owner {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[OWNER_MAX_GROUPS];
};

/* The rights of this process. */
void owner_of_self(struct owner *owner);
/* The user who called sudo, or else ourselves. True in the first case. */
bool owner_of_caller(struct owner *owner);
/* For good, in a child. With powerless, even root keeps no capability and can gain none. */
int owner_become(const struct owner *owner, bool powerless);
/* Runs work on a thread of its own that has only the owner's rights, and returns its result. */
int owner_run(const struct owner *owner, int (*work)(void *context), void *context);
/* The same with the folder root as "/", and with no capability even for uid 0. */
int owner_run_within(const struct owner *owner, int root, int (*work)(void *context), void *context);
