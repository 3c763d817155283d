/* Lets a test hold a program at a known point, without MPI and without spinning. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * If the variable GATE names a folder, makes the file NAME.RANK there, holding the process id, and waits
 * until the test makes the file NAME.open.
 */
static inline void gate(const char *name, int rank)
{
    const char *folder = getenv("GATE");
    char path[4096];
    if (!folder)
        return;
    snprintf(path, sizeof path, "%s/%s.%d", folder, name, rank);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (fd < 0 || dprintf(fd, "%d\n", (int)getpid()) < 0)
        abort();
    close(fd);
    snprintf(path, sizeof path, "%s/%s.open", folder, name);
    while (access(path, F_OK))
        usleep(10000);
}
