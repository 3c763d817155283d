#include "picture/sheet.h"

#include <math.h>

/* The height that the lanes share while they can. */
#define ROOM 560.0
#define MOST_RECTANGLES 20000

static const double row_heights[TRACK_TYPES] = {
    [TRACK_FRAMES] = 17,  [TRACK_ZONES] = 17,   [TRACK_LOCKS] = 14,
    [TRACK_SAMPLES] = 14, [TRACK_REQUESTS] = 5, [TRACK_COUNTER] = 24};

static bool has_row(const struct sheet *sheet, const struct track *track)
{
    return track->type == TRACK_CALLS || (row_heights[track->type] > 0 && sheet->shown[track->type]);
}

static void add_row(struct sheet *sheet, struct row row)
{
    uint64_t rank = (uint64_t)row.rank->rank << 32;

    *VEC_PUSH(sheet->rows) = row;
    if (row.track->type != TRACK_CALLS)
        return;
    map_put(&sheet->lanes, rank | row.track->thread, sheet->rows.count);
    if (!map_get(&sheet->lanes, rank | UINT32_MAX))
        map_put(&sheet->lanes, rank | UINT32_MAX, sheet->rows.count);
}

void sheet_lay_out(struct sheet *sheet)
{
    const struct timeline *timeline = sheet->timeline;
    double lanes = 0, calls = 0, others = 0, y = sheet->plot.y, width = sheet->plot.width;

    sheet->rows.count = 0;
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.at[i];
        lanes += track->type == TRACK_CALLS;
        calls += track->type == TRACK_CALLS ? (double)track->spans.count : 0;
        others += has_row(sheet, track) ? row_heights[track->type] : 0;
    }
    double pitch = floor((ROOM - others) / fmax(1, lanes) * CANVAS_DENSITY) / CANVAS_DENSITY;
    pitch = pitch >= 6 ? floor(pitch) : pitch;
    pitch = fmin(fmax(pitch, others ? 24 : 1.0 / CANVAS_DENSITY), 56);
    double gap = pitch >= 24 ? round(pitch / 3) : pitch >= 12 ? 3 : pitch >= 6 ? 1 : 0;

    sheet->lane_height = pitch - gap;
    /* All lanes are drawn in one way, so that they can be compared. */
    sheet->calls_dense = timeline->bins || calls > fmin(MOST_RECTANGLES, lanes * width / 3);
    for (size_t r = 0; r < timeline->ranks.count; r++) {
        const struct timeline_rank *rank = &timeline->ranks.at[r];
        for (size_t i = 0; i < rank->track_count; i++) {
            const struct track *track = &timeline->tracks.at[rank->first_track + i];
            if (!has_row(sheet, track))
                continue;
            bool lane = track->type == TRACK_CALLS;
            /* One row of requests is lower than its label. */
            if (i && track[-1].type == TRACK_REQUESTS && !track[-1].level && track->type == TRACK_COUNTER)
                y += row_heights[TRACK_REQUESTS];
            double height = lane ? sheet->lane_height : row_heights[track->type] - 1;
            bool dense = lane ? sheet->calls_dense : track->bins || (double)track->spans.count > width / 2;
            add_row(sheet, (struct row){track, rank, y, height, dense && track->type != TRACK_COUNTER});
            y += height + fmin(1, gap);
        }
        y += r + 1 < timeline->ranks.count ? fmax(0, gap - 1) : 0;
    }
    sheet->plot.height = y - sheet->plot.y;
}

const struct row *sheet_lane(const struct sheet *sheet, int32_t rank, uint32_t thread)
{
    uint64_t key = (uint64_t)rank << 32;
    uint64_t found = map_get(&sheet->lanes, key | thread) ?: map_get(&sheet->lanes, key | UINT32_MAX);

    return found ? &sheet->rows.at[found - 1] : NULL;
}

struct box sheet_box(const struct sheet *sheet, const struct row *row, int64_t begin, int64_t end)
{
    double left = fmax(sheet->plot.x, sheet_x(sheet, begin));
    double right = fmin(sheet->plot.x + sheet->plot.width, sheet_x(sheet, end));

    return (struct box){left, row->y, right - left, row->height};
}
