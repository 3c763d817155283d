#include "export/folder.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"

bool folder_open(struct folder *folder, const struct input *input, const char *path)
{
    char *prefix = alloc_string(path);
    struct stat status;

    *folder = (struct folder){.input = input, .path = path};
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(prefix, 0777);
    }
    free(prefix);
    if (!strcmp(path, "-"))
        log_error("this format has several files; give a folder with -o");
    else if (mkdir(path, 0777) != 0 && errno != EEXIST)
        log_error("cannot make the folder %s: %s; choose another place with -o", path, strerror(errno));
    else if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        log_error("%s is not a folder; this format has several files", path);
    else
        return true;
    return false;
}

FILE *folder_add(struct folder *folder, const char *name)
{
    char *path = alloc_printf("%s/%s", folder->path, name);
    struct result_file file;

    if (!folder->failed && input_reads(folder->input, path)) {
        log_error("%s is part of the input; choose another folder with -o", path);
    } else if (!folder->failed && result_file_open(&file, path)) {
        *VEC_PUSH(folder->files) = file;
        return file.stream;
    }
    folder->failed = true;
    free(path);
    return NULL;
}

bool folder_close(struct folder *folder)
{
    bool keep = !folder->failed;

    VEC_EACH (file, folder->files)
        keep &= fflush(file->stream) == 0 && !ferror(file->stream);
    VEC_EACH (file, folder->files) {
        keep = result_file_close(file, keep);
        free((char *)file->path);
    }
    VEC_FREE(folder->files);
    return keep;
}
