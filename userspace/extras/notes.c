#include "extras/notes.h"

#include <stdarg.h>
#include <stdio.h>

void notes_add(struct job *job, const char *format, ...)
{
    size_t before = job->notes.count;
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    job_add_note(job, text);
    if (job->notes.count > before)
        log_warn("%s", text);
}
