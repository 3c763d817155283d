/* Machine code, in which arguments are followed to the call that the first byte names. */
#include "stuck/flow.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

static const uint8_t *code_at(const void *context, uint64_t address, size_t *bytes)
{
    const struct bytes *code = context;

    *bytes = code->size - address;
    return address < code->size ? code->data + address : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct flow_state state;

    if (size)
        flow_follow(&(struct flow_code){code_at, &(struct bytes){data, size}}, 1, data[0], &state);
    return 0;
}
