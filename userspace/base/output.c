#include "base/output.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/stall.h"

struct fd_output {
    struct output output;
    int fd;
    off_t whole_bytes;
};

static int write_fd(struct output *output, const void *data, size_t bytes)
{
    struct fd_output *self = (struct fd_output *)output;

    stall_begin();
    int err = io_write_all(self->fd, data, bytes);
    if (!err)
        self->whole_bytes += (off_t)bytes;
    else if (ftruncate(self->fd, self->whole_bytes) == 0)
        lseek(self->fd, self->whole_bytes, SEEK_SET);
    stall_end();
    return err;
}

static int close_fd(struct output *output)
{
    struct fd_output *self = (struct fd_output *)output;

    stall_begin();
    int err = close(self->fd) ? -errno : 0;
    stall_end();
    free(self);
    return err;
}

struct output *output_to_fd(int fd)
{
    struct fd_output *self = alloc_zeroed(1, sizeof *self);

    *self = (struct fd_output){{write_fd, close_fd}, fd, lseek(fd, 0, SEEK_CUR)};
    return &self->output;
}
