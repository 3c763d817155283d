#include <string.h>

#include "learn/lesson.h"

#define MESSAGE_BYTES 77
#define MOST_REQUESTS 4096
#define REFERENCE_COUNT 4 /* in every object of the MPICH family */
#define ODD_COUNT 0x1d3
#define OPENMPI_INACTIVE 1
#define OPENMPI_ACTIVE 2

static uint64_t post_receive(struct lesson *lesson, int tag)
{
    return MPI_MAKE(lesson, "Irecv", lesson_store(lesson, NULL, MESSAGE_BYTES + 1), MESSAGE_BYTES + 1,
                    lesson->byte, 0, tag, lesson->comm);
}

static uint64_t post_send(struct lesson *lesson, int tag)
{
    return MPI_MAKE(lesson, "Isend", lesson->main.scratch, MESSAGE_BYTES, lesson->byte, 0, tag, lesson->comm);
}

static bool wait_for(struct lesson *lesson, uint64_t request)
{
    return request && MPI(lesson, "Wait", lesson_store(lesson, &request, sizeof request),
                          lesson_store(lesson, NULL, 32));
}

uint64_t lesson_receive(struct lesson *lesson, int tag)
{
    uint64_t receive = post_receive(lesson, tag), object = lesson_object(lesson, POOL_REQUEST, receive);

    return receive && wait_for(lesson, post_send(lesson, tag)) && wait_for(lesson, receive) ? object : 0;
}

static void learn_status(struct lesson *lesson)
{
    static const uint32_t count_at[] = {[ABI_OPENMPI] = 16, [ABI_MPICH] = 0, [ABI_STANDARD] = 12};
    struct layout *layout = lesson->layout;
    uint64_t object = lesson_receive(lesson, ODD_TAG);
    int32_t tag = ODD_TAG;

    for (uint32_t at = 0; !layout->request_status && (at = lesson_search(lesson, object, at, &tag, 4, 4));) {
        uint32_t status = at - layout->constants.tag_at;
        if (puppet_int(&lesson->main, object + status + count_at[layout->abi]) == MESSAGE_BYTES)
            layout->request_status = status;
    }
    if (layout->abi != ABI_OPENMPI && object && !puppet_int(&lesson->main, object + REFERENCE_COUNT))
        layout->request_state = REFERENCE_COUNT;
}

static void learn_shared(struct lesson *lesson)
{
    struct layout *layout = lesson->layout;

    if (layout->abi == ABI_OPENMPI)
        layout->known[KNOWN_SHARED_REQUEST] = lesson_anchor(lesson, "ompi_request_empty");
    if (layout->abi != ABI_STANDARD)
        return;
    uint64_t send = post_send(lesson, 1);
    if (send && (uint32_t)puppet_int(&lesson->main, send) >> 30 == HANDLE_BUILTIN)
        layout->known[KNOWN_SHARED_REQUEST] =
            (struct anchor){.value = send - lesson->base, .kind = ANCHOR_LIBRARY};
}

static void learn_message(struct lesson *lesson)
{
    struct layout *layout = lesson->layout;
    uint64_t variable = lesson_store(lesson, NULL, 8),
             status = layout->request_status + layout->constants.tag_at;

    if (!post_send(lesson, ODD_TAG + 1) ||
        !MPI(lesson, "Mprobe", 0, ODD_TAG + 1, lesson->comm, variable, lesson_store(lesson, NULL, 32)))
        return;
    uint64_t message = lesson_handle_at(lesson, variable);
    for (uint32_t at = 8; !layout->message_request && at < 128; at += 8)
        if (puppet_int(&lesson->main, puppet_word(&lesson->main, message + at) + status) == ODD_TAG + 1)
            layout->message_request = at;
}

void learn_requests(struct lesson *lesson)
{
    uint64_t request;
    int made = 0;

    /* These stay open for good. */
    do
        request = post_receive(lesson, 0);
    while (!lesson_is_indirect(lesson, request) && ++made < MOST_REQUESTS);
    learn_pool(lesson, POOL_REQUEST, request);
    learn_status(lesson);
    learn_shared(lesson);
    if (lesson->layout->abi == ABI_OPENMPI && lesson->layout->request_status)
        learn_message(lesson);
}

struct persistent {
    uint64_t handle, object;
    int32_t words[OBJECT_BYTES / 8];
};

static bool make_persistent(struct lesson *lesson, struct persistent *made, const char *function,
                            uint64_t type, int32_t peer)
{
    made->handle = MPI_MAKE(lesson, function, lesson_store(lesson, NULL, 2 * ODD_COUNT), ODD_COUNT, type,
                            (uint64_t)peer, ODD_TAG + 2, lesson->comm);
    made->object = lesson_object(lesson, POOL_REQUEST, made->handle);
    return made->object && puppet_read(&lesson->main, made->object, made->words, sizeof made->words);
}

/* The first int that is a in one, b in two and c in three. */
static uint32_t find_int(const struct persistent *samples, int32_t a, int32_t b, int32_t c)
{
    for (uint32_t i = 1; i < COUNT_OF(samples->words); i++)
        if (samples[0].words[i] == a && samples[1].words[i] == b && samples[2].words[i] == c)
            return 4 * i;
    return 0;
}

/* The samples are a receive from ourselves, one from anywhere, and a send. */
static void learn_arguments(struct lesson *lesson, const struct persistent *samples, uint64_t type)
{
    struct layout *layout = lesson->layout;
    int32_t inner = layout->abi == ABI_STANDARD ? puppet_int(&lesson->main, type) : (int32_t)type;
    int32_t comm = (int32_t)lesson_object(lesson, POOL_COMM, lesson->comm);

    layout->request_count = find_int(samples, ODD_COUNT, ODD_COUNT, ODD_COUNT);
    layout->request_tag = find_int(samples, ODD_TAG + 2, ODD_TAG + 2, ODD_TAG + 2);
    layout->request_peer = find_int(samples, 0, layout->constants.any_source, 0);
    layout->request_type = find_int(samples, inner, inner, inner);
    layout->request_comm = find_int(samples, comm, comm, comm);
    uint32_t after = layout->request_count + 4;
    layout->request_count_bytes = after % 8 == 0 || after == layout->request_peer ||
                                          after == layout->request_tag || after == layout->request_type
                                      ? 4
                                      : 8;
    if (!layout->request_count || !layout->request_tag || !layout->request_peer || !layout->request_type ||
        !layout->request_comm)
        return;
    for (uint32_t i = 1; !layout->request_kind && i < COUNT_OF(samples->words); i++) {
        layout->kind_recv = samples[0].words[i];
        layout->kind_send = samples[2].words[i];
        if (layout->kind_recv == samples[1].words[i] &&
            (uint32_t)(layout->kind_recv - layout->kind_send) == 1 && (uint32_t)layout->kind_recv < 16)
            layout->request_kind = 4 * i;
    }
}

static void learn_started(struct lesson *lesson, const struct persistent *receive)
{
    struct layout *layout = lesson->layout;
    uint32_t real = 0;

    if (!MPI(lesson, "Start", lesson_store(lesson, &receive->handle, sizeof receive->handle)))
        return;
    for (uint32_t i = 1; i < COUNT_OF(receive->words); i++) {
        uint64_t now = puppet_word(&lesson->main, receive->object + 4ULL * i);
        if (layout->abi == ABI_OPENMPI && !layout->request_state && receive->words[i] == OPENMPI_INACTIVE &&
            (int32_t)now == OPENMPI_ACTIVE) {
            layout->request_state = 4 * i;
            layout->request_active = OPENMPI_ACTIVE;
        }
        if (layout->abi != ABI_OPENMPI && !real && i % 2 == 0 && !receive->words[i] &&
            now != receive->object && lesson_is_object(lesson, now, KIND_REQUEST))
            real = 4 * i;
    }
    if (real && post_send(lesson, ODD_TAG + 2) && wait_for(lesson, receive->handle) &&
        !puppet_word(&lesson->main, receive->object + real))
        layout->request_real = real;
}

void learn_persistent(struct lesson *lesson)
{
    static struct persistent samples[3];
    uint64_t variable = lesson_store(lesson, NULL, 8);

    if (!MPI(lesson, "Type_contiguous", 2, lesson->byte, variable) || !MPI(lesson, "Type_commit", variable))
        return;
    uint64_t type = lesson_handle_at(lesson, variable);
    if (!make_persistent(lesson, &samples[0], "Recv_init", type, 0) ||
        !make_persistent(lesson, &samples[1], "Recv_init", type, lesson->layout->constants.any_source) ||
        !make_persistent(lesson, &samples[2], "Send_init", type, 0))
        return;
    learn_arguments(lesson, samples, type);
    learn_started(lesson, &samples[0]);
}
