#include "analysis/names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

/* The length without the last parameter list, and without the "const" or "[clone .cold]" after it. */
static int length_of_name(const char *symbol)
{
    const char *close = strrchr(symbol, ')');
    int depth = 0;

    for (const char *at = close; at && at > symbol && !strstr(close, "::"); at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return (int)(at - symbol);
    }
    return (int)strlen(symbol);
}

static const char *module_of(const struct job *job, const struct job_site *site)
{
    const char *path = job->modules.at[site->module].path;

    return path ? base_name(path) : NULL;
}

struct name_text name_of_line(const struct job *job, uint32_t index)
{
    const struct job_site *site = &job->sites.at[index];
    struct name_text name = {"unknown"};

    if (site->file && site->line)
        snprintf(name.text, sizeof name.text, "%.400s:%d", base_name(site->file), site->line);
    else if (site->symbol)
        snprintf(name.text, sizeof name.text, "%.400s+0x%" PRIx64, name_of_symbol(job, index).text,
                 site->symbol_offset);
    else if (module_of(job, site))
        snprintf(name.text, sizeof name.text, "%.400s+0x%" PRIx64, module_of(job, site), site->offset);
    else if (site->offset)
        snprintf(name.text, sizeof name.text, "0x%" PRIx64, site->offset);
    return name;
}

struct name_text name_of_symbol(const struct job *job, uint32_t index)
{
    const struct job_site *site = &job->sites.at[index];
    struct name_text name = {"[unknown]"};

    if (site->symbol)
        snprintf(name.text, sizeof name.text, "%.*s", length_of_name(site->symbol), site->symbol);
    else if (module_of(job, site))
        snprintf(name.text, sizeof name.text, "[%.400s]", module_of(job, site));
    return name;
}

struct name_text name_of_site(const struct job *job, uint32_t index)
{
    const struct job_site *site = &job->sites.at[index];
    struct name_text name;

    if (!site->file || !site->line || !site->symbol)
        return name_of_line(job, index);
    snprintf(name.text, sizeof name.text, "%.200s (%.300s)", name_of_line(job, index).text,
             name_of_symbol(job, index).text);
    return name;
}

struct name_text name_of_comm(const struct job *job, uint32_t comm)
{
    const char *given = job->comms.at[comm].name;
    struct name_text name = {"unknown"};

    if (given && *given)
        snprintf(name.text, sizeof name.text, "%s", given);
    else if (comm)
        snprintf(name.text, sizeof name.text, "communicator %u", comm);
    return name;
}

const char *name_of_text(const struct job *job, uint32_t name)
{
    return job->names.at[name].text ? job->names.at[name].text : "unknown";
}
