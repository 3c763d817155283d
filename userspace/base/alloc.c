#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

static void *checked(void *memory)
{
    if (!memory) {
        log_error("out of memory; free some, or raise this shell's limit (ulimit -v)");
        _exit(1);
    }
    return memory;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *alloc_resize(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *alloc_copy(const void *data, size_t bytes)
{
    void *copy = alloc_resize(NULL, bytes, 1);

    return bytes ? memcpy(copy, data, bytes) : copy;
}

char *alloc_string(const char *text)
{
    return checked(strdup(text));
}

char *alloc_printf(const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}

void *alloc_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count >= *capacity) {
        *capacity = count ? 2 * count : 4;
        items = alloc_resize(items, *capacity, size);
    }
    memset((char *)items + count * size, 0, size);
    return items;
}
