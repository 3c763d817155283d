#include "stuck/inspector.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"

#define TIMEOUT_MS 10000
#define MAX_REPLY (16 << 20)

static int tell(struct inspector *inspector, const struct inspector_request *request, const void *body,
                size_t bytes, int file)
{
    char *message = alloc_zeroed(sizeof *request + bytes, 1);

    memcpy(message, request, sizeof *request);
    if (bytes)
        memcpy(message + sizeof *request, body, bytes);
    int err = helper_send(inspector->helper.socket, message, sizeof *request + bytes, file, TIMEOUT_MS);
    free(message);
    return err;
}

static int send_files(struct inspector *inspector, const struct process *process, const char *maps_text)
{
    char *copy = alloc_string(maps_text);
    struct maps maps;
    int err = 0;

    maps_parse(&maps, copy);
    for (size_t i = 0; !err && i < maps.list.count; i++) {
        const struct mapping *mapping = &maps.list.at[i];
        struct inspector_request request = {
            .kind = INSPECTOR_FILE, .device = mapping->device, .inode = mapping->inode};
        uint64_t key = map_mix(mapping->device, mapping->inode);
        int fd = mapping->executable && !map_get(&inspector->files, key) ? maps_open(process, mapping) : -1;
        if (fd < 0)
            continue;
        map_put(&inspector->files, key, 1);
        err = tell(inspector, &request, NULL, 0, fd);
        io_close(&fd);
    }
    maps_free(&maps);
    free(copy);
    return err;
}

static json_t *converse(struct inspector *inspector, const struct glimpse *glimpses, size_t count,
                        const char *maps_text)
{
    const struct process *process = glimpses->process;
    struct stat program = {0};
    size_t bytes = 0;

    fstatat(process->dir_fd, "exe", &program, 0);
    int err = inspector->helper.pid ? 0 : helper_start(&inspector->helper, "stuck", process, NULL, 0);
    if (!err)
        err = send_files(inspector, process, maps_text);
    if (!err)
        err = tell(inspector,
                   &(struct inspector_request){.kind = INSPECTOR_PROCESS,
                                               .inode = program.st_ino,
                                               .world_size = inspector->world_size,
                                               .one_host = inspector->one_host},
                   maps_text, strlen(maps_text), glimpses->memory);
    for (const struct glimpse *glimpse = glimpses; !err && glimpse < glimpses + count; glimpse++) {
        struct inspector_request request = {.kind = INSPECTOR_THREAD,
                                            .tid = glimpse->tid,
                                            .asleep = glimpse->asleep,
                                            .registers = glimpse->registers};
        err = tell(inspector, &request, glimpse->stack, glimpse->stack_bytes, -1);
    }
    if (!err)
        err = tell(inspector, &(struct inspector_request){.kind = INSPECTOR_REPORT}, NULL, 0, -1);
    char *text = err ? NULL : helper_receive(inspector->helper.socket, MAX_REPLY, &bytes, NULL, TIMEOUT_MS);
    json_t *reply = text ? json_loadb(text, bytes, 0, NULL) : NULL;
    free(text);
    if (!reply) {
        log_debug("the helper that reads process %d has failed", process->pid);
        inspector_stop(inspector);
    }
    return reply;
}

bool inspector_ask(struct inspector *inspector, const struct glimpse *glimpses, size_t count,
                   struct inspection *inspection)
{
    char *maps_text = count ? io_read_file(glimpses->process->dir_fd, "maps", 32 << 20, NULL) : NULL;
    json_t *reply = maps_text ? converse(inspector, glimpses, count, maps_text) : NULL;

    *inspection =
        (struct inspection){.digest = (uint64_t)json_integer_value(json_object_get(reply, "digest"))};
    bool valid = wait_rank_from_json(&inspection->rank, json_object_get(reply, "rank"));
    for (size_t i = 0; i < inspection->rank.threads.count; i++) {
        json_t *marks = json_array_get(json_object_get(reply, "marks"), i);
        *VEC_PUSH(inspection->marks) =
            (struct thread_marks){(uint64_t)json_integer_value(json_array_get(marks, 0)),
                                  (uint64_t)json_integer_value(json_array_get(marks, 1))};
    }
    json_decref(reply);
    free(maps_text);
    return valid;
}

void inspection_free(struct inspection *inspection)
{
    wait_rank_free(&inspection->rank);
    VEC_FREE(inspection->marks);
}

void inspector_stop(struct inspector *inspector)
{
    if (inspector->helper.pid)
        helper_stop(&inspector->helper);
    map_free(&inspector->files);
}
