#include "base/result_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

static bool refuse(const char *path, int error)
{
    log_error("cannot write %s: %s; choose another place with -o", path, strerror(error));
    return false;
}

bool result_file_open(struct result_file *file, const char *path)
{
    struct stat old;
    bool exists = lstat(path, &old) == 0;

    *file = (struct result_file){.stream = stdout, .path = path};
    if (strcmp(path, "-") == 0)
        return true;
    if (exists && access(path, W_OK) && errno != ENOENT)
        return refuse(path, errno);
    if (!exists || S_ISREG(old.st_mode)) {
        file->temporary = alloc_printf("%s.%d.part", path, (int)getpid());
        if ((file->stream = fopen(file->temporary, "wxe"))) {
            if (exists)
                fchmod(fileno(file->stream), old.st_mode & 0777);
            return true;
        }
        free(file->temporary);
        file->temporary = NULL;
    }
    file->stream = fopen(path, "we");
    return file->stream || refuse(path, errno);
}

bool result_file_close(struct result_file *file, bool keep)
{
    int error = 0;

    if (fflush(file->stream) || ferror(file->stream))
        error = errno ? errno : EIO;
    if (file->stream != stdout && fclose(file->stream) && !error)
        error = errno;
    if (file->temporary && keep && !error && rename(file->temporary, file->path))
        error = errno;
    if (file->temporary && (!keep || error))
        unlink(file->temporary);
    free(file->temporary);
    return error ? refuse(file->path, error) : keep;
}
