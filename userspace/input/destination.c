#include "input/destination.h"

#include "base/log.h"

char *input_arguments_stem(const struct input_arguments *arguments)
{
    static const char *const extensions[] = {".gz", ".log", ".mpitrace"};
    char *whole = realpath(arguments->paths.at[0], NULL);
    const char *slash = whole ? strrchr(whole, '/') : NULL;
    char *stem = alloc_string(slash && slash[1] ? slash + 1 : "mpitrace");

    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        char *dot = strrchr(stem, '.');
        if (dot && dot != stem && strcmp(dot, extensions[i]) == 0)
            *dot = '\0';
    }
    free(whole);
    return stem;
}

bool input_result_open(const struct input *input, struct result_file *file, const char *path)
{
    if (!input_reads(input, path))
        return result_file_open(file, path);
    log_error("%s is part of the input, and would be lost; choose another name with -o", path);
    return false;
}
