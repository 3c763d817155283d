/* The helper's side of stuck/inspector.h. */
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "stuck/describe.h"
#include "stuck/inspector.h"

struct session {
    struct space_files files;
    struct space space;
    struct wait_rank rank;
    struct description description;
    json_t *marks;
    int32_t world_size;
};

static void log_stack(const struct stack *stack, int32_t tid)
{
    struct place place;

    for (size_t i = 0; log_is_verbose() && i < stack->frames.count; i++) {
        bool placed = space_place(stack->space, stack->frames.at[i].inside, &place);
        const struct module_symbol *symbol = placed ? module_symbol_at(place.module, place.address) : NULL;
        log_debug("thread %d #%zu %s+%#llx %s", tid, i, place.mapping ? mapping_name(place.mapping) : "?",
                  (unsigned long long)place.address, symbol ? symbol->name : "");
    }
}

static void add_thread(struct session *session, const struct inspector_request *request, size_t stack_bytes)
{
    struct stack stack = {.space = &session->space,
                          .start = request->registers.value[GLIMPSE_RSP],
                          .copy = (const char *)(request + 1),
                          .copy_bytes = stack_bytes};
    struct wait_thread thread = {.tid = request->tid, .root = WAIT_UNKNOWN};
    struct call call = {0};

    if (request->registers.known) {
        stack_unwind(&stack, &request->registers);
        log_stack(&stack, request->tid);
        call_find(&call, &stack);
    }
    if (call.in_mpi && !call.of_library) {
        thread.state = call.in_callback ? THREAD_COMPUTING : THREAD_INSIDE;
        thread.call = *call.name ? alloc_string(call.name) : NULL;
        describe_call(&session->description, &stack, &call, &thread);
    } else if (call.site || stack.whole) {
        thread.state = request->asleep ? THREAD_ASLEEP : THREAD_COMPUTING;
    }
    if (!call.of_library) {
        *VEC_PUSH(session->rank.threads) = thread;
        json_array_append_new(session->marks,
                              json_pack("[II]", (json_int_t)call.way_out, (json_int_t)call.site));
    }
    VEC_FREE(stack.frames);
}

static int report(struct session *session)
{
    describe_end(&session->description, session->world_size);
    json_t *reply = json_pack("{sI so so}", "digest", (json_int_t)session->description.requests.digest,
                              "rank", wait_rank_to_json(&session->rank), "marks", session->marks);
    char *text = json_dumps(reply, JSON_COMPACT);
    int err = text ? helper_send(HELPER_SOCKET, text, strlen(text), -1, -1) : -1;

    free(text);
    json_decref(reply);
    wait_rank_free(&session->rank);
    maps_free(&session->space.maps);
    io_close(&session->space.memory);
    return err;
}

int inspector_serve(void)
{
    static struct session session;
    struct inspector_request *request;
    size_t bytes;
    int file, err = 0;

    while (!err && (request = helper_receive(HELPER_SOCKET, 64 << 20, &bytes, &file, -1))) {
        if (bytes < sizeof *request) {
            err = -1;
        } else if (request->kind == INSPECTOR_FILE) {
            *VEC_PUSH(session.files.list) =
                (struct space_file){.device = request->device, .inode = request->inode, .fd = file};
        } else if (request->kind == INSPECTOR_PROCESS) {
            session.space =
                (struct space){.memory = file, .program_inode = request->inode, .files = &session.files};
            maps_parse(&session.space.maps, (char *)(request + 1));
            session.world_size = request->world_size;
            session.marks = json_array();
            describe_begin(&session.description, &session.space, &session.rank, request->one_host);
        } else if (request->kind == INSPECTOR_THREAD) {
            add_thread(&session, request, bytes - sizeof *request);
        } else {
            err = report(&session);
        }
        free(request);
    }
    return err ? 1 : 0;
}
