#include "input/log_replay.h"

#include "base/heap.h"
#include "input/log_rows.h"
#include "mpi/functions.h"

#define ROUNDING_NS 2100 /* of two times and two durations */

struct log_replay {
    const struct log_survey *survey;
    struct log_comms comms;
    struct log_rows *rows;
    struct mpitrace_event ahead; /* the file's next row that is in order */
    bool has_ahead, any;
    uint64_t highest_id, last_id;
    uint32_t last_part;
    int64_t last_exit_ns;
    size_t next_late;
    struct heap open; /* requests by their end -> their place in pending */
    VEC(struct mpitrace_event) pending;
    VEC(size_t) free_places;
    VEC(struct mpitrace_event) ready;
    size_t next_ready;
};

static void read_ahead(struct log_replay *replay)
{
    do
        replay->has_ahead = log_rows_next(replay->rows, &replay->ahead);
    while (replay->has_ahead && replay->ahead.id < replay->highest_id);
    replay->highest_id = replay->ahead.id;
}

struct log_replay *log_replay_open(const struct log_survey *survey, struct log_comms comms)
{
    struct log_rows *rows = log_rows_open(survey->file, NULL);

    if (!rows)
        return NULL;
    struct log_replay *replay = alloc_zeroed(1, sizeof *replay);
    *replay = (struct log_replay){.survey = survey, .comms = comms, .rows = rows};
    read_ahead(replay);
    return replay;
}

void log_replay_close(struct log_replay *replay)
{
    if (!replay)
        return;
    free(log_rows_close(replay->rows));
    VEC_FREE(replay->open.items);
    VEC_FREE(replay->pending);
    VEC_FREE(replay->free_places);
    VEC_FREE(replay->ready);
    free(replay);
}

/* The row with the next ID. One that was written late goes back to where its call was made. */
static bool next_row(struct log_replay *replay, struct mpitrace_event *row)
{
    const struct log_survey *survey = replay->survey;

    if (replay->next_late < survey->late_rows.count &&
        (!replay->has_ahead || survey->late_rows.at[replay->next_late].id < replay->ahead.id)) {
        *row = survey->late_rows.at[replay->next_late++];
    } else if (replay->has_ahead) {
        *row = replay->ahead;
        read_ahead(replay);
    } else {
        return false;
    }
    row->part = replay->any && row->id == replay->last_id ? replay->last_part + 1 : 0;
    row->enter_ns += survey->offset_ns;
    row->exit_ns += survey->offset_ns;
    row->done_ns += row->flags & MPITRACE_PENDING ? survey->offset_ns : 0;
    log_row_classify(row, survey->rank);
    if (row->handle && (row->role || function_get(row->function)->class == CLASS_PROBE))
        row->comm =
            survey->world && survey->world->handle == row->handle ? replay->comms.world : replay->comms.other;
    /* A log that still grows may name ranks that the survey did not see. */
    row->gsrc = row->gsrc > survey->highest_rank && row->gsrc != survey->rank ? -1 : row->gsrc;
    row->gdst = row->gdst > survey->highest_rank && row->gdst != survey->rank ? -1 : row->gdst;
    return true;
}

static void end_request(struct log_replay *replay, uint64_t done_id)
{
    size_t place = heap_pop(&replay->open).value;
    struct mpitrace_event *done = VEC_PUSH(replay->ready);

    *done = replay->pending.at[place];
    done->kind = MPITRACE_DONE;
    done->flags &= ~(uint32_t)MPITRACE_PENDING;
    done->done_id = done_id;
    *VEC_PUSH(replay->free_places) = place;
}

static bool one_ends_by(const struct log_replay *replay, int64_t ns)
{
    return replay->open.items.count && replay->open.items.at[0].key <= ns;
}

/* A log does not say which call completed a request, but the two end at the same time. */
static void end_requests_in(struct log_replay *replay, const struct mpitrace_event *row)
{
    const struct function *function = function_get(row->function);
    int64_t most = function_takes(function, 'i') ? 1 : row->send.count;

    while (one_ends_by(replay, row->exit_ns - ROUNDING_NS - 1))
        end_request(replay, MPITRACE_NO_ID);
    for (; function->class == CLASS_COMPLETE && most > 0 && one_ends_by(replay, row->exit_ns + ROUNDING_NS);
         most--)
        end_request(replay, row->id);
}

static void open_request(struct log_replay *replay, struct mpitrace_event *row)
{
    if (!replay->free_places.count) {
        *VEC_PUSH(replay->free_places) = replay->pending.count;
        (void)VEC_PUSH(replay->pending);
    }
    size_t place = replay->free_places.at[--replay->free_places.count];
    replay->pending.at[place] = *row;
    if (row->flags & MPITRACE_UNSEEN)
        replay->pending.at[place].done_ns = replay->survey->end_ns + replay->survey->offset_ns;
    heap_push(&replay->open, row->flags & MPITRACE_UNSEEN ? INT64_MAX : row->done_ns, place);
    row->flags &= ~(uint32_t)MPITRACE_UNSEEN;
    row->done_ns = 0;
}

static void take_row(struct log_replay *replay, struct mpitrace_event *row)
{
    if (replay->any && row->id > replay->last_id + 1) {
        int64_t begin_ns = replay->last_exit_ns < row->enter_ns ? replay->last_exit_ns : row->enter_ns;
        *VEC_PUSH(replay->ready) = (struct mpitrace_event){.kind = MPITRACE_GAP,
                                                           .rank = row->rank,
                                                           .id = MPITRACE_NO_ID,
                                                           .enter_ns = begin_ns,
                                                           .exit_ns = row->enter_ns,
                                                           .name = MPITRACE_GAP_LOST,
                                                           .value = (int64_t)(row->id - replay->last_id - 1)};
    }
    if (!row->part)
        end_requests_in(replay, row);
    if (row->flags & MPITRACE_PENDING)
        open_request(replay, row);
    *VEC_PUSH(replay->ready) = *row;
    replay->any = true;
    replay->last_id = row->id;
    replay->last_part = row->part;
    replay->last_exit_ns = row->exit_ns;
}

const struct mpitrace_event *log_replay_next(struct log_replay *replay)
{
    struct mpitrace_event row;

    if (replay->next_ready == replay->ready.count) {
        replay->next_ready = replay->ready.count = 0;
        if (next_row(replay, &row))
            take_row(replay, &row);
        else if (replay->open.items.count)
            end_request(replay, MPITRACE_NO_ID);
        else
            return NULL;
    }
    return &replay->ready.at[replay->next_ready++];
}
