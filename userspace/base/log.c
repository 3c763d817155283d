#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/stall.h"

static bool verbose;

static void print_line(const char *level, const char *format, va_list args)
{
    int saved_errno = errno;
    char raw[2048];
    char shown[4 * sizeof raw];

    vsnprintf(raw, sizeof raw, format, args);
    stall_begin();
    fprintf(stderr, "mpitrace-bpf: %s%s\n", level, escape_terminal(raw, shown, sizeof shown));
    stall_end();
    errno = saved_errno;
}

#define PRINT_LINE(level)                                                                                    \
    va_list args;                                                                                            \
    va_start(args, format);                                                                                  \
    print_line(level, format, args);                                                                         \
    va_end(args)

void log_info(const char *format, ...)
{
    PRINT_LINE("");
}

void log_warn(const char *format, ...)
{
    PRINT_LINE("warning: ");
}

void log_error(const char *format, ...)
{
    PRINT_LINE("error: ");
}

void log_debug(const char *format, ...)
{
    if (!verbose)
        return;
    PRINT_LINE("debug: ");
}

void log_set_verbose(bool on)
{
    verbose = on;
}

bool log_is_verbose(void)
{
    return verbose;
}
