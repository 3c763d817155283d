/* The lines between leader and agent. What was read must come out the same when it is sent on. */
#include <assert.h>
#include <string.h>

#include "remote/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {0}, out = {0};
    int64_t first, second;

    bytes_add(&in, data, size);
    for (struct wire_message message, again; wire_take(&in, &message) && message.bytes <= WIRE_PIECE_BYTES;) {
        wire_fields(&message, &first, &second);
        wire_put(&out, WIRE_DATA, message.data, message.bytes);
        bool taken = wire_take(&out, &again);
        assert(taken && again.bytes == message.bytes && !memcmp(again.data, message.data, message.bytes));
    }
    bytes_free(&in);
    bytes_free(&out);
    return 0;
}
