#include <stddef.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/io.h"
#include "stuck/traced.h"
#include "target/helper.h"

#define ANSWER_TIMEOUT_MS 1000

/* An abstract name, which vanishes with the tracer. */
static socklen_t address_for(const char *key, struct sockaddr_un *address)
{
    uint64_t hash = 0;

    while (*key)
        hash = map_mix(hash, (unsigned char)*key++);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = sprintf(address->sun_path + 1, "mpitrace-bpf/stuck/%016llx", (unsigned long long)hash);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static bool is_with_root(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == 0;
}

int traced_listen(const char *key)
{
    struct sockaddr_un address;
    socklen_t length = address_for(key, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, length) || listen(fd, 8)))
        io_close(&fd);
    return fd;
}

int traced_accept(int listener)
{
    int fd = listener < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    if (fd >= 0 && !is_with_root(fd))
        io_close(&fd);
    return fd;
}

/* As a file in memory, so that the tracer need not wait for a slow reader. */
void traced_answer(int connection, const struct snapshot *snapshot)
{
    json_t *json = snapshot_to_json(snapshot);
    int fd = memfd_create("snapshot", MFD_CLOEXEC);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

    if (out && !json_dumpf(json, out, JSON_COMPACT) && !fflush(out) && !lseek(fd, 0, SEEK_SET))
        helper_send(connection, "", 0, fd, 0);
    if (out)
        fclose(out);
    json_decref(json);
    close(connection);
}

bool traced_ask(const char *key, struct snapshot *snapshot)
{
    struct sockaddr_un address;
    socklen_t length = address_for(key, &address);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), fd = -1;

    if (!connect(connection, (struct sockaddr *)&address, length) && is_with_root(connection))
        free(helper_receive(connection, 0, NULL, &fd, ANSWER_TIMEOUT_MS));
    io_close(&connection);
    FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
    json_t *json = in ? json_loadf(in, 0, NULL) : NULL;
    bool answered = snapshot_from_json(snapshot, json);
    if (in)
        fclose(in);
    json_decref(json);
    return answered;
}
