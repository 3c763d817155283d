#include "remote/summary_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "sink/summary.h"

#define MOST_NAME_TRIES 3600

static bool holds(const struct safe_dir *folder, const char *name, const struct bytes *text)
{
    int fd = openat(folder->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat state;
    bool same = fd >= 0 && !fstat(fd, &state) && S_ISREG(state.st_mode) && (size_t)state.st_size == text->end;

    if (same) {
        char *found = alloc_resize(NULL, text->end + 1, 1);
        same = !io_read_all(fd, found, text->end) && !memcmp(found, text->at, text->end);
        free(found);
    }
    io_close(&fd);
    return same;
}

bool summary_file_put(const struct safe_dir *folder, const struct owner *owner, unsigned mode,
                      int64_t origin_unix_ns, const struct bytes *text)
{
    char *name = NULL;
    int err = -EEXIST;

    for (int later = 0; err == -EEXIST && later < MOST_NAME_TRIES; later++) {
        free(name);
        name = summary_file_name(&(struct job){.origin_unix_ns = origin_unix_ns + later * NS_PER_S});
        int fd = safe_dir_create(folder, name, owner, mode, false);
        if (fd < 0) {
            err = fd == -EEXIST && holds(folder, name, text) ? 0 : fd;
            continue;
        }
        struct output *output = output_to_fd(fd);
        err = output->write(output, text->at, text->end);
        int close_err = output->close(output);
        err = err ?: close_err;
    }
    if (err)
        log_error("cannot write the summary %s/%s: %s. `mpitrace-bpf merge` can make it from the recordings",
                  folder->path, name, strerror(-err));
    else
        log_info("summary:   %s/%s", folder->path, name);
    free(name);
    return !err;
}
