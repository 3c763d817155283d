/* Reads the helper's replies, which are as untrusted as the files that it has parsed. */
#include <string.h>

#include "symbols/protocol.h"

#define FIELDS_PER_SITE 4

static const char *next_field(const char **cursor)
{
    const char *field = *cursor;

    *cursor += strlen(field) + 1;
    return field;
}

static void replace_text(char **text, const char *field)
{
    free(*text);
    *text = *field ? alloc_printf("%.*s", SYMBOLS_MAX_TEXT, field) : NULL;
}

bool symbols_take_names(struct job *job, uint32_t module, const uint32_t *sites, size_t count,
                        const char *reply, size_t bytes)
{
    struct job_module *entry = &job->modules.at[module];
    size_t fields = 0;

    for (size_t i = 0; i < bytes; i++)
        fields += !reply[i];
    if (fields != 1 + FIELDS_PER_SITE * count || reply[strspn(reply, "0123456789abcdef")])
        return false;
    const char *build_id = next_field(&reply);
    if (*build_id && !entry->build_id) {
        replace_text(&entry->build_id, build_id);
        job_touch(job, &entry->revision);
    }
    for (size_t i = 0; i < count; i++) {
        struct job_site *site = &job->sites.at[sites[i]];
        replace_text(&site->symbol, next_field(&reply));
        site->symbol_offset = strtoull(next_field(&reply), NULL, 10);
        replace_text(&site->file, next_field(&reply));
        site->line = (int32_t)(strtoul(next_field(&reply), NULL, 10) & INT32_MAX);
        job_touch(job, &site->revision);
    }
    return true;
}
