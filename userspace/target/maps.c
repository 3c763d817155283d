#include "target/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/io.h"

void maps_parse(struct maps *maps, char *text)
{
    static const char deleted[] = " (deleted)";

    *maps = (struct maps){0};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping = {0};
        unsigned major, minor;
        char rights[5];
        int path_at = 0;

        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4c %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start,
                   &mapping.end, rights, &mapping.offset, &major, &minor, &mapping.inode, &path_at) < 7 ||
            !mapping.inode || !path_at)
            continue;
        char *path = line + path_at;
        size_t length = strlen(path);
        if (length >= sizeof deleted && !strcmp(path + length - strlen(deleted), deleted))
            path[length - strlen(deleted)] = '\0';
        mapping.device = makedev(major, minor);
        mapping.executable = rights[2] == 'x';
        mapping.path = alloc_string(path);
        *VEC_PUSH(maps->list) = mapping;
    }
}

int maps_read(struct maps *maps, const struct process *process)
{
    char *text = io_read_file(process->dir_fd, "maps", 32 << 20, NULL);

    *maps = (struct maps){0};
    if (!text)
        return -errno;
    maps_parse(maps, text);
    free(text);
    return maps->list.count ? 0 : -ESRCH;
}

void maps_free(struct maps *maps)
{
    for (size_t i = 0; i < maps->list.count; i++)
        free(maps->list.at[i].path);
    VEC_FREE(maps->list);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    for (size_t low = 0, high = maps->list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address < maps->list.at[middle].start)
            high = middle;
        else if (address >= maps->list.at[middle].end)
            low = middle + 1;
        else
            return &maps->list.at[middle];
    }
    return NULL;
}

int maps_open(const struct process *process, const struct mapping *mapping)
{
    char path[64];
    struct stat file;

    /* O_PATH first: opening a device that was mapped there meanwhile could have effects. */
    snprintf(path, sizeof path, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int handle = openat(process->dir_fd, path, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -errno;
    int fd = -ENOEXEC;
    if (fstat(handle, &file) == 0 && S_ISREG(file.st_mode)) {
        snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        fd = fd < 0 ? -errno : fd;
    }
    close(handle);
    return fd;
}

const char *mapping_name(const struct mapping *mapping)
{
    const char *slash = strrchr(mapping->path, '/');

    return slash ? slash + 1 : mapping->path;
}

bool maps_names_binding(const char *name)
{
    return !fnmatch("libmpi*@(fort|mpifh|usempi|f77|f90|cxx|java|ilp64)*.so*", name, FNM_EXTMATCH);
}

bool maps_names_mpi(const char *name)
{
    /* Vendors add a suffix, and Python wheels a hash: libmpi_gnu_91.so.12, libmpi-3fa1c2.so.40. */
    return !fnmatch("libmpi?(ch)?([-_]*).so*", name, FNM_EXTMATCH) && !maps_names_binding(name) &&
           !strstr(name, "_proxy") && !strstr(name, "_gtl_");
}
