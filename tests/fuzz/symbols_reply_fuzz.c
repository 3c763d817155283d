/* The replies of the helper that names sites. */
#include <string.h>

#include "symbols/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct job *job = job_new();
    uint32_t module = job_intern_module(job, "module", NULL);
    uint32_t sites[] = {job_intern_site(job, module, 1), job_intern_site(job, module, 2)};
    char *reply = alloc_zeroed(size + 1, 1);

    memcpy(reply, data, size);
    for (size_t count = 0; count <= COUNT_OF(sites); count++)
        symbols_take_names(job, module, sites, count, reply, size);
    free(reply);
    job_free(job);
    return 0;
}
