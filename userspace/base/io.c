#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"

int io_write_all(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t n = write(fd, (const char *)data + done, bytes - done);
        if (n < 0 && errno != EINTR)
            return -errno;
        done += n > 0 ? (size_t)n : 0;
    }
    return 0;
}

int io_read_all(int fd, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t n = read(fd, (char *)data + done, bytes - done);
        if (n == 0)
            return -ENODATA;
        if (n < 0 && errno != EINTR)
            return -errno;
        done += n > 0 ? (size_t)n : 0;
    }
    return 0;
}

char *io_read_file(int dir_fd, const char *path, size_t limit, size_t *bytes)
{
    int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t used = 0, capacity = 0;
    char *text = NULL;
    ssize_t n;

    if (fd < 0)
        return NULL;
    do {
        if (used == capacity) {
            capacity = 2 * capacity + 4096 < limit ? 2 * capacity + 4096 : limit;
            text = alloc_resize(text, capacity + 1, 1);
        }
        n = read(fd, text + used, capacity - used);
        used += n > 0 ? (size_t)n : 0;
    } while (n > 0 || (n < 0 && errno == EINTR));
    int saved_errno = errno;
    close(fd);
    if (n < 0) {
        free(text);
        errno = saved_errno;
        return NULL;
    }
    text[used] = '\0';
    if (bytes)
        *bytes = used;
    return text;
}

void io_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
