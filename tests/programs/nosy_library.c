/*
 * Linked into strange_mpi.c's library, makes it pass for an MPICH, so that a helper loads it. There its
 * constructor tells on standard error what rights it has, tries to write the file TARGET, and never returns.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#ifndef TARGET
#define TARGET "nosy.written"
#endif

int *MPI_UNWEIGHTED;

__attribute__((constructor)) static void look_around(void)
{
    FILE *status = getenv("MPITRACE_BPF_CALIBRATION") ? fopen("/proc/self/status", "r") : NULL;
    char line[256], path[32];

    if (!status)
        return;
    while (fgets(line, sizeof line, status))
        fprintf(stderr, "nosy %s", line);
    fclose(status);
    for (int fd = 0; fd < 1024; fd++) {
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        int length = (int)readlink(path, line, sizeof line);
        if (length > 0)
            fprintf(stderr, "nosy descriptor %.*s\n", length, line);
    }
    fprintf(stderr, "nosy %s write\n", open(TARGET, O_WRONLY | O_CREAT, 0600) < 0 ? "cannot" : "can");
    fprintf(stderr, "nosy %s make a user namespace\n", unshare(CLONE_NEWUSER) ? "cannot" : "can");
    struct statvfs settings;
    if (!statvfs("/proc/sys", &settings) && settings.f_flag & ST_RDONLY)
        fputs("nosy finds /proc/sys read-only\n", stderr);
    for (;;)
        pause();
}
