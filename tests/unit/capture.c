#include "tests/unit/capture.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"

static int write_output(struct output *output, const void *data, size_t bytes)
{
    struct captured_output *capture = (struct captured_output *)output;

    bytes_put(&capture->bytes, data, capture->refusal ? 0 : bytes);
    bytes_put(&capture->bytes, "", 1);
    capture->bytes.count--;
    return capture->refusal;
}

static int close_output(struct output *output)
{
    ((struct captured_output *)output)->closed = true;
    return 0;
}

struct output *capture_output(struct captured_output *capture)
{
    *capture = (struct captured_output){.output = {write_output, close_output}};
    write_output(&capture->output, "", 0);
    return &capture->output;
}

static void keep_event(struct sink *sink, const struct mpitrace_event *event)
{
    *VEC_PUSH(((struct captured_events *)sink)->events) = *event;
}

static int close_sink(struct sink *sink __attribute__((unused)))
{
    return 0;
}

struct sink *capture_events(struct captured_events *capture)
{
    *capture = (struct captured_events){.sink = {keep_event, NULL, close_sink}};
    return &capture->sink;
}

struct scratch_file scratch_file_of(const void *data, size_t bytes)
{
    struct scratch_file file = {.fd = memfd_create("scratch", MFD_CLOEXEC)};

    if (io_write_all(file.fd, data, bytes))
        abort();
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}
