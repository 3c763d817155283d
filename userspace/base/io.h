/* Whole reads and writes. Errors are negative errno values. */
#pragma once

#include <stddef.h>

int io_write_all(int fd, const void *data, size_t bytes);
/* -ENODATA when the input ends first. */
int io_read_all(int fd, void *data, size_t bytes);
/* At most limit bytes of a file, with a NUL after them; NULL with errno set on failure. bytes may be NULL. */
char *io_read_file(int dir_fd, const char *path, size_t limit, size_t *bytes);
/* Closes *fd unless it is negative, and sets it to -1. */
void io_close(int *fd);
