#include "learn/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/log.h"

/* An entry serves only the build of the tracer that wrote it, so it needs no format of its own. */
struct entry {
    uint64_t tracer[2];
    struct library library;
};

static const uint64_t *own_hash(void)
{
    static uint64_t hash[2];
    int fd = hash[0] ? -1 : open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        hash_file(fd, hash);
    io_close(&fd);
    return hash;
}

/* Entries decide where probes go, so nobody else may be able to write there. */
static int open_folder(void)
{
    const char *path = getenv("MPITRACE_BPF_CACHE") ?: CACHE_FOLDER;
    struct stat state;

    mkdir(path, 0700);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 &&
        (fstat(folder, &state) || state.st_uid != geteuid() || state.st_mode & (S_IWGRP | S_IWOTH))) {
        log_debug("not using the cache %s: others may write there", path);
        io_close(&folder);
    }
    return folder;
}

static char *entry_name(const struct library *library)
{
    return alloc_printf("%u-%016" PRIx64 "%016" PRIx64, library->owner, library->hash[1], library->hash[0]);
}

bool cache_load(struct library *library)
{
    int folder = open_folder();
    char *name = entry_name(library);
    size_t bytes = 0;
    struct entry *entry =
        folder < 0 ? NULL : (struct entry *)io_read_file(folder, name, sizeof *entry + 1, &bytes);
    bool found = entry && bytes == sizeof *entry && !memcmp(entry->tracer, own_hash(), sizeof entry->tracer);

    if (found)
        *library = entry->library;
    free(entry);
    free(name);
    io_close(&folder);
    return found;
}

void cache_store(const struct library *library)
{
    int folder = open_folder();
    char *name = entry_name(library), *draft = alloc_printf("%s.%d", name, getpid());
    int fd =
        folder < 0 ? -1 : openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct entry entry = {{own_hash()[0], own_hash()[1]}, *library};

    if (fd >= 0 && (io_write_all(fd, &entry, sizeof entry) || renameat(folder, draft, folder, name)))
        unlinkat(folder, draft, 0);
    io_close(&fd);
    io_close(&folder);
    free(draft);
    free(name);
}
