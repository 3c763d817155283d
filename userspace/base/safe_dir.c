#include "base/safe_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define MOST_LINKS 16
#define MOST_NUMBERS 10000
#define ANYONE ((uid_t)-1)

struct errand {
    int fd;
    const char *name;
    uid_t trusted;
    unsigned mode;
    bool replace;
};

static int walk(int start, const char *path, uid_t trusted, int links);

static int step(int from, const char *name, uid_t trusted, int links) // NOLINT(misc-no-recursion)
{
    char target[PATH_MAX] = "";
    struct stat state;
    int made = mkdirat(from, name, 0777) ? errno : 0;
    int next = openat(from, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (next < 0 || fstat(next, &state))
        return errno == ENOENT && made ? -made : -errno;
    if (S_ISDIR(state.st_mode))
        return next;
    bool follow = S_ISLNK(state.st_mode) && (!state.st_uid || state.st_uid == trusted) &&
                  links < MOST_LINKS && readlinkat(next, "", target, sizeof target - 1) > 0;
    close(next);
    return follow ? walk(from, target, trusted, links + 1) : S_ISLNK(state.st_mode) ? -ELOOP : -ENOTDIR;
}

static int walk(int start, const char *path, uid_t trusted, int links) // NOLINT(misc-no-recursion)
{
    char *copy = alloc_string(path), *rest = copy;
    int at = openat(start, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

    at = at < 0 ? -errno : at;
    for (const char *name; at >= 0 && (name = strsep(&rest, "/"));) {
        int next = step(at, *name ? name : ".", trusted, links);
        close(at);
        at = next;
    }
    free(copy);
    return at;
}

static int open_writable(void *context)
{
    const struct errand *errand = context;
    int fd = walk(errand->fd, errand->name, errand->trusted, 0);
    int err = fd >= 0 && faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) ? -errno : 0;

    if (err)
        close(fd);
    return err ?: fd;
}

int safe_dir_open_within(struct safe_dir *folder, int root, int start, const char *path,
                         const struct owner *chooser)
{
    int fd = owner_run_within(chooser, root, open_writable,
                              &(struct errand){.fd = start, .name = path, .trusted = chooser->uid});

    *folder = (struct safe_dir){fd < 0 ? -1 : fd, fd < 0 ? NULL : alloc_string(path), *chooser};
    return fd < 0 ? fd : 0;
}

int safe_dir_open(struct safe_dir *folder, int start, const char *path, const struct owner *chooser)
{
    return safe_dir_open_within(folder, -1, start, path, chooser);
}

static int make_subfolder(void *context)
{
    const struct errand *errand = context;
    struct stat state;

    if (mkdirat(errand->fd, errand->name, 0777))
        return -errno;
    int fd = openat(errand->fd, errand->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* Whoever can write in the parent may have put another folder in its place. */
    if (fd >= 0 && (fstat(fd, &state) || state.st_uid != errand->trusted))
        io_close(&fd);
    return fd < 0 ? -EEXIST : fd;
}

int safe_dir_open_new(struct safe_dir *folder, const struct safe_dir *parent, const char *name)
{
    int fd = -EEXIST;

    *folder = (struct safe_dir){.fd = -1, .chooser = parent->chooser};
    for (int number = 1; fd == -EEXIST && number < MOST_NUMBERS; number++) {
        char *attempt = number == 1 ? alloc_string(name) : alloc_printf("%s-%d", name, number);
        fd = owner_run(&parent->chooser, make_subfolder,
                       &(struct errand){.fd = parent->fd, .name = attempt, .trusted = parent->chooser.uid});
        if (fd >= 0) {
            folder->fd = fd;
            folder->path = alloc_printf("%s/%s", parent->path, attempt);
        }
        free(attempt);
    }
    return fd < 0 ? fd : 0;
}

void safe_dir_close(struct safe_dir *folder)
{
    if (folder->path)
        io_close(&folder->fd);
    free(folder->path);
    folder->path = NULL;
}

static bool is_claimed(int folder, const char *name, uid_t owner)
{
    struct stat state;

    if (fstatat(folder, name, &state, AT_SYMLINK_NOFOLLOW))
        return false;
    if (owner != ANYONE && (state.st_uid != owner || S_ISDIR(state.st_mode)))
        return true;
    int fd =
        S_ISREG(state.st_mode) ? openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    io_close(&fd);
    return locked;
}

static int create(void *context)
{
    const struct errand *errand = context;
    uint64_t number = 0;
    char draft[64];

    if (errand->replace && is_claimed(errand->fd, errand->name, errand->trusted))
        return -EEXIST;
    if (errand->replace && getrandom(&number, sizeof number, 0) != sizeof number)
        return -errno;
    snprintf(draft, sizeof draft, ".mpitrace-%016" PRIx64, number);
    int fd = openat(errand->fd, errand->replace ? draft : errand->name,
                    O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, errand->mode);
    if (fd < 0)
        return -errno;
    flock(fd, LOCK_EX | LOCK_NB);
    if (!errand->replace || !renameat(errand->fd, draft, errand->fd, errand->name))
        return fd;
    int err = -errno;
    unlinkat(errand->fd, draft, 0);
    close(fd);
    return err;
}

int safe_dir_create(const struct safe_dir *folder, const char *name, const struct owner *owner, unsigned mode,
                    bool replace)
{
    int fd = owner_run(
        &folder->chooser, create,
        &(struct errand){
            .fd = folder->fd, .name = name, .trusted = owner->uid, .mode = mode, .replace = replace});

    /* A file server that squashes root refuses this; the file then stays the chooser's. */
    if (fd >= 0 && owner->uid != folder->chooser.uid)
        (void)!fchown(fd, owner->uid, owner->gid);
    return fd;
}

struct claim {
    const struct safe_dir *folder;
    const char *prefix, *suffix;
    uid_t owner;
};

static bool fits(const struct claim *claim, const char *name)
{
    size_t length = strlen(name), prefix = strlen(claim->prefix), suffix = strlen(claim->suffix);

    return length >= prefix + suffix && !strncmp(name, claim->prefix, prefix) &&
           !strcmp(name + length - suffix, claim->suffix);
}

static int find_claim(void *context)
{
    const struct claim *claim = context;
    int fd = openat(claim->folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    bool claimed = false;

    if (!listing)
        return 0;
    for (const struct dirent *entry; !claimed && (entry = readdir(listing));)
        claimed = fits(claim, entry->d_name) && is_claimed(claim->folder->fd, entry->d_name, claim->owner);
    closedir(listing);
    return claimed;
}

bool safe_dir_is_claimed(const struct safe_dir *folder, const char *prefix, const char *suffix,
                         const struct owner *owner)
{
    return owner_run(&folder->chooser, find_claim,
                     &(struct claim){folder, prefix, suffix, owner ? owner->uid : ANYONE}) > 0;
}
