#include "report/values.h"

#include <stdarg.h>
#include <string.h>

#include "base/escape.h"

json_t *value_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();

    if (text && !value) {
        size_t size = 4 * strlen(text) + 8;
        char *safe = alloc_zeroed(size, 1);
        value = json_string(escape_terminal(text, safe, size));
        free(safe);
    }
    return value;
}

json_t *value_seconds(sum_ns ns, bool known)
{
    return known ? json_real((double)ns / 1e9) : json_null();
}

json_t *value_count(uint64_t count)
{
    return json_integer((json_int_t)(count < INT64_MAX ? count : INT64_MAX));
}

json_t *value_real(double value)
{
    json_t *real = value >= 0 ? json_real(value) : NULL;

    return real ? real : json_null();
}

json_t *value_object(const char *key, ...)
{
    json_t *object = json_object();
    va_list args;

    va_start(args, key);
    for (; key; key = va_arg(args, const char *))
        json_object_set_new(object, key, va_arg(args, json_t *));
    va_end(args);
    return object;
}

json_t *value_add_site(json_t *object, const struct job *job, uint32_t index)
{
    const struct job_site *site = &job->sites.at[index];

    json_object_update_new(object,
                           value_object("symbol", value_text(site->symbol), "file", value_text(site->file),
                                        "line", site->line ? json_integer(site->line) : json_null(), "module",
                                        value_text(job->modules.at[site->module].path), "offset",
                                        index ? value_count(site->offset) : json_null(), NULL));
    return object;
}

void value_print(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(value);
}
