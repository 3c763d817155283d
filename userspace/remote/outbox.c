#include "remote/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "remote/summary_file.h"
#include "target/helper.h"
#include "trace/outputs.h"

#define ENOUGH_BYTES (4UL * WIRE_PIECE_BYTES)
#define LARGEST_REPORT (64 << 20)
#define LARGEST_SUMMARY (256UL << 20)
#define SMALL_SUMMARY (4UL << 20) /* passes the floor, as on a single host */

struct parcel {
    struct worker_report *report;
    struct safe_dir folder;
    const char *name; /* of the next file; NULL before the digest */
    int file;
    off_t at, size;
};

bool outbox_receive(struct outbox *outbox, int socket, struct bytes *out)
{
    int folder = -1, digest = -1;
    struct worker_report *report = helper_receive(socket, LARGEST_REPORT, NULL, &folder, -1);

    if (!report)
        return false;
    if (!report->ended) {
        if (report->question)
            wire_put_fields(out, *report->key ? WIRE_ORIGIN : WIRE_MEET, report->origin_unix_ns,
                            report->question, report->key);
        else
            wire_put_text(out, WIRE_BEGUN, report->key);
        free(report);
        return true;
    }
    if (report->has_files)
        free(helper_receive(socket, 1, NULL, &digest, -1));
    report->has_files = digest >= 0 && folder >= 0;
    struct parcel *parcel = *VEC_PUSH(outbox->parcels) = alloc_zeroed(1, sizeof *parcel);
    *parcel = (struct parcel){.report = report, .file = digest};
    if (folder >= 0)
        parcel->folder =
            (struct safe_dir){.fd = folder, .path = alloc_string(report->folder), .chooser = report->chooser};
    return true;
}

static int open_next(void *context)
{
    const struct parcel *parcel = context;
    int fd = openat(parcel->folder.fd, parcel->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* Others may write in the folder, so only a plain file of the job's owner, or of the chooser, leaves the
 * host. */
static void begin_file(struct outbox *outbox, struct parcel *parcel, struct bytes *out)
{
    struct stat state = {0};
    int fd = owner_run(&parcel->folder.chooser, open_next, parcel);

    if (fd == -EACCES)
        fd = owner_run(&parcel->report->owner, open_next, parcel);
    if (fd >= 0 && !fstat(fd, &state) && S_ISREG(state.st_mode) && state.st_nlink == 1 &&
        (state.st_uid == parcel->report->owner.uid || state.st_uid == parcel->folder.chooser.uid)) {
        wire_put_fields(out, WIRE_FILE, state.st_size,
                        state.st_mtim.tv_sec * NS_PER_S + state.st_mtim.tv_nsec, parcel->name);
        parcel->file = fd;
        parcel->at = 0;
        parcel->size = state.st_size;
    } else {
        log_error("cannot gather %s/%s: %s", parcel->folder.path, parcel->name,
                  fd < 0 ? strerror(-fd) : "it is not the file that the tracer wrote");
        outbox->failed = true;
        io_close(&fd);
    }
    parcel->name += strlen(parcel->name) + 1;
}

/* A file that cannot be read to its end arrives short, which the leader notices. */
static void send_piece(struct parcel *parcel, struct bytes *out)
{
    char data[WIRE_PIECE_BYTES];
    off_t left = parcel->size - parcel->at;
    ssize_t count =
        pread(parcel->file, data, left < WIRE_PIECE_BYTES ? (size_t)left : sizeof data, parcel->at);

    wire_put(out, WIRE_DATA, data, count > 0 ? (size_t)count : 0);
    parcel->at += count;
    if (count <= 0)
        io_close(&parcel->file);
}

static void drop(struct outbox *outbox, size_t index)
{
    struct parcel **at = &outbox->parcels.at[index];

    safe_dir_close(&(*at)->folder);
    free((*at)->report);
    free(*at);
    memmove(at, at + 1, (--outbox->parcels.count - index) * sizeof *at);
    outbox->next--;
}

bool outbox_send(struct outbox *outbox, struct bytes *out)
{
    while (outbox->next < outbox->parcels.count && bytes_count(out) < ENOUGH_BYTES) {
        struct parcel *parcel = outbox->parcels.at[outbox->next];
        const struct worker_report *report = parcel->report;
        if (report->has_files && !parcel->name) {
            wire_put_fields(out, WIRE_DIGEST, report->flags, 0, report->key);
            parcel->size = lseek(parcel->file, 0, SEEK_END);
            parcel->name = report->gather ? report->names : "";
        } else if (parcel->file >= 0) {
            send_piece(parcel, out);
        } else if (parcel->name && *parcel->name) {
            begin_file(outbox, parcel, out);
        } else {
            wire_put_text(out, WIRE_ENDED, report->key);
            outbox->next++;
            if (!report->has_files || report->flags != (DIGEST_WANTS_SUMMARY | DIGEST_HAS_RANK_0))
                drop(outbox, outbox->next - 1);
        }
    }
    return outbox->next < outbox->parcels.count;
}

static void put_summary(struct outbox *outbox, const struct parcel *parcel)
{
    struct safe_dir shared = {0};
    struct owner self;

    owner_of_self(&self);
    bool is_shared =
        !parcel->report->summary_in_folder && !safe_dir_open(&shared, AT_FDCWD, SUMMARY_FOLDER, &self);
    const struct safe_dir *folder = is_shared ? &shared : &parcel->folder;
    size_t bytes = bytes_count(&outbox->summary);
    bool fits =
        !outbox->too_large &&
        (bytes <= SMALL_SUMMARY || space_allows(folder->fd, parcel->report->min_free_bytes, (int64_t)bytes));
    if (!fits)
        log_error(
            "the summary is not written to %s: it %s. `mpitrace-bpf merge` can make it from the recordings",
            folder->path,
            outbox->too_large ? "is larger than a host takes" : "would leave less than --min-free");
    outbox->failed |= !fits || !summary_file_put(folder, &parcel->report->owner, is_shared ? 0640 : 0666,
                                                 outbox->origin_unix_ns, &outbox->summary);
    safe_dir_close(&shared);
}

void outbox_take_summary(struct outbox *outbox, const struct wire_message *message)
{
    int64_t unused;

    if (message->kind == WIRE_SUMMARY) {
        const char *key = wire_fields(message, &outbox->origin_unix_ns, &unused);
        for (size_t i = 0; key && i < outbox->next; i++)
            if (!strcmp(outbox->parcels.at[i]->report->key, key))
                outbox->awaited = outbox->parcels.at[i];
    } else if (outbox->awaited && message->bytes) {
        outbox->too_large |= bytes_count(&outbox->summary) + message->bytes > LARGEST_SUMMARY;
        if (!outbox->too_large)
            bytes_add(&outbox->summary, message->data, message->bytes);
    } else if (outbox->awaited) {
        put_summary(outbox, outbox->awaited);
        for (size_t i = 0; i < outbox->next; i++)
            if (outbox->parcels.at[i] == outbox->awaited)
                drop(outbox, i);
        outbox->awaited = NULL;
        outbox->too_large = false;
        bytes_free(&outbox->summary);
    }
}
