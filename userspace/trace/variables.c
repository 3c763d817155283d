#include "trace/variables.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "mpi/functions.h"

#define MOST_PREFIX 128
#define DEFAULT_LOG_SIZE 100000
#define MOST_LOG_SIZE 100000000

enum {
    LOG_DIR,
    LOG_PREFIX,
    LOG_TS_ABSOLUTE,
    WARNING,
    THRESHOLD,
    IGNORE,
    LOG_SIZE,
    DELAY_WRITER,
    DISABLE_REDUCER,
    MPI,
    TIMER,
    TSC_GHZ
};

static const struct variable table[] = {
    [LOG_DIR] = {"LOG_DIR", "log-dir", "DIR", "The folder of the logs and the recording (/dev/shm)",
                 "a folder", false},
    [LOG_PREFIX] = {"LOG_PREFIX", "log-prefix", "NAME", "What the logs' names start with (mpi_trace)",
                    "a name of at most 128 bytes, without '/'", false},
    [LOG_TS_ABSOLUTE] = {"LOG_TS_ABSOLUTE", "log-ts-absolute", "0|1", "TimeStamp is Unix time", "0 or 1",
                         true},
    [WARNING] = {"FOUND_ASYNC_BUG_WARNING", "found-async-bug-warning", "0|1",
                 "Warn of requests that were never completed (1)", "0 or 1", true},
    [THRESHOLD] = {"THRESHOLD", "threshold", "BYTES", "Keep only calls of at least this size",
                   "a size, such as 4096 or 64K", false},
    [IGNORE] = {"IGNORE", "ignore", "LIST", "Leave out these functions",
                "traced MPI functions with commas between, such as MPI_Wait,MPI_Test", false},
    [LOG_SIZE] = {"LOG_SIZE", "log-size", "ROWS", "The most rows that a rank's log holds back (100000)",
                  "a number of rows, up to 100000000", false},
    [DELAY_WRITER] = {"DELAY_WRITER", "delay-writer", "0|1",
                      "Write only the last --log-size rows, at the end", "0 or 1", true},
    [DISABLE_REDUCER] = {"DISABLE_REDUCER", "disable-reducer", "0|1", "Write no summary", "0 or 1", true},
    [MPI] = {"MPI", "mpi", "NAME", "The family of a library that is not recognised",
             "openmpi, intelmpi or mpich", false},
    [TIMER] = {"TIMER", "timer", "NAME", "Accepted; the kernel's nanosecond clock serves both timers",
               "GETTIMEOFDAY or TSC", false},
    [TSC_GHZ] = {"TSC_GHZ", "tsc-ghz", "GHZ", "Accepted, and not needed", "a frequency in GHz", false},
};
_Static_assert(COUNT_OF(table) <= SETTINGS_VARIABLES, "settings.variables is too small");

const struct variable *variable_at(size_t index)
{
    return index < COUNT_OF(table) ? &table[index] : NULL;
}

static bool parse_switch(const char *text, bool *value)
{
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
        return false;
    *value = *text == '1';
    return true;
}

static bool parse_functions(const char *text, uint8_t *ignored)
{
    uint8_t found[MAX_FUNCTIONS] = {0};
    char *copy = alloc_string(text), *rest = copy;
    bool good = true;

    for (const char *name; good && (name = strsep(&rest, ", \t"));) {
        good = !*name || function_find(name) != FN_NONE;
        /* Those without rows carry what the tracer must know. */
        found[function_find(name) % MAX_FUNCTIONS] = !(function_get(function_find(name))->flags & FN_QUIET);
    }
    free(copy);
    found[FN_NONE] = 0;
    if (good)
        memcpy(ignored, found, sizeof found);
    return good;
}

static bool parse_text(const char *text, bool good, char **value)
{
    if (good) {
        free(*value);
        *value = alloc_string(text);
    }
    return good;
}

static bool parse(struct variables *variables, size_t index, const char *text)
{
    char *end;

    switch (index) {
    case LOG_DIR:
        return parse_text(text, strlen(text) < PATH_MAX, &variables->log_dir);
    case LOG_PREFIX:
        return parse_text(text, !strchr(text, '/') && strlen(text) <= MOST_PREFIX, &variables->log_prefix);
    case LOG_TS_ABSOLUTE:
        return parse_switch(text, &variables->absolute_time);
    case WARNING:
        return parse_switch(text, &variables->warnings);
    case THRESHOLD:
        return units_parse_bytes(text, &variables->threshold) ||
               units_parse_integer(text, INT64_MIN, 0, &variables->threshold);
    case IGNORE:
        return parse_functions(text, variables->ignored);
    case LOG_SIZE:
        return units_parse_integer(text, INT64_MIN, MOST_LOG_SIZE, &variables->log_size);
    case DELAY_WRITER:
        return parse_switch(text, &variables->delay);
    case DISABLE_REDUCER:
        return parse_switch(text, &variables->no_summary);
    case MPI:
        variables->abi = !strcasecmp(text, "openmpi")                                  ? ABI_OPENMPI
                         : !strcasecmp(text, "mpich") || !strcasecmp(text, "intelmpi") ? ABI_MPICH
                                                                                       : ABI_UNKNOWN;
        return variables->abi != ABI_UNKNOWN;
    case TIMER:
        return !strcasecmp(text, "GETTIMEOFDAY") || !strcasecmp(text, "TSC");
    default:
        return strtod(text, &end) > 0 && !*end;
    }
}

bool variables_read(struct variables *variables, const struct settings *settings, struct process *process)
{
    *variables = (struct variables){.log_prefix = alloc_string("mpi_trace"), .warnings = true};
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        char name[64];
        snprintf(name, sizeof name, "MPITRACER_%s", table[i].name);
        const char *own = settings->variables[i] ?: getenv(name);
        own = own && (*own || settings->variables[i]) ? own : NULL;
        const char *text = own ?: process ? process_getenv(process, name) : NULL;
        if (!text || !*text)
            continue;
        if (parse(variables, i, text)) {
            variables->job_chose_dir |= i == LOG_DIR && !own;
            variables->job_chose_rows |= (i == LOG_SIZE || i == DELAY_WRITER) && !own;
        } else if (own) {
            log_error("%s (--%s) is '%s', but takes %s", name, table[i].flag, text, table[i].expects);
            return false;
        } else {
            log_warn("the job's %s is '%.200s', but takes %s: using the default", name, text,
                     table[i].expects);
        }
    }
    if (variables->log_size <= 0)
        variables->log_size = DEFAULT_LOG_SIZE;
    /* The rows would be held in root's memory. */
    if (!settings->variables[LOG_SIZE] && !getenv("MPITRACER_LOG_SIZE") &&
        variables->log_size > 10LL * DEFAULT_LOG_SIZE)
        variables->log_size = 10LL * DEFAULT_LOG_SIZE;
    return true;
}

void variables_free(struct variables *variables)
{
    free(variables->log_dir);
    free(variables->log_prefix);
    variables->log_dir = variables->log_prefix = NULL;
}
