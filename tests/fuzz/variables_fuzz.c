/* A job's environment, with a line for each variable: its settings, and what its launcher left there. */
#include <assert.h>
#include <string.h>

#include "event/job.h"
#include "target/identity.h"
#include "trace/variables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct process process = {.environment = alloc_zeroed(size + 1, 1), .environment_bytes = size + 1};
    struct variables variables;
    struct identity identity;

    for (size_t i = 0; i < size; i++)
        process.environment[i] = (char)(data[i] == '\n' ? 0 : data[i]);
    bool read = variables_read(&variables, &(struct settings){0}, &process);
    assert(read && *variables.log_prefix && !strchr(variables.log_prefix, '/'));
    assert(variables.log_size > 0 && variables.log_size <= 1000000);
    identity_read(&identity, &process);
    assert(identity.rank < JOB_MAX_RANKS && identity.size < JOB_MAX_RANKS && !strncmp(identity.key, "0:", 2));
    variables_free(&variables);
    free(process.environment);
    return 0;
}
