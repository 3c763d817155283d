#include "trace/marker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"

/* A symbolic link, since that appears together with its text, on NFS too. */
struct link {
    int folder;
    char name[32], text[32];
};

static struct link left;
static struct owner leaver;

static struct link link_of(const struct safe_dir *folder, uint32_t session, const char *key)
{
    struct link link = {.folder = folder->fd};
    uint64_t hash = 0;

    for (; *key; key++)
        hash = map_mix(hash, (unsigned char)*key);
    snprintf(link.name, sizeof link.name, ".mpitrace-job-%08" PRIx32, session);
    snprintf(link.text, sizeof link.text, "%016" PRIx64, hash);
    return link;
}

static int compare(void *context)
{
    const struct link *link = context;
    char text[sizeof link->text] = "";

    if (readlinkat(link->folder, link->name, text, sizeof text - 1) < 0)
        return MARKER_NONE;
    return strcmp(text, link->text) ? MARKER_OTHER_JOB : MARKER_THIS_JOB;
}

enum marker marker_read(const struct safe_dir *folder, uint32_t session, const char *key)
{
    struct link link = link_of(folder, session, key);
    int found = owner_run(&folder->chooser, compare, &link);

    return found < 0 ? MARKER_NONE : (enum marker)found;
}

static int make(void *context)
{
    const struct link *link = context;

    return symlinkat(link->text, link->folder, link->name);
}

static int unmake(void *context)
{
    const struct link *link = context;

    return unlinkat(link->folder, link->name, 0);
}

static void remove_at_exit(void)
{
    owner_run(&leaver, unmake, &left);
}

void marker_leave(const struct safe_dir *folder, uint32_t session, const char *key)
{
    struct link link = link_of(folder, session, key);

    if (*left.name || owner_run(&folder->chooser, make, &link))
        return;
    left = link;
    left.folder = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    leaver = folder->chooser;
    atexit(remove_at_exit);
}
