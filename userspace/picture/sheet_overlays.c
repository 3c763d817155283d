#include <math.h>

#include "picture/sheet.h"

#define MOST_ARROWS 1500

static void paint_gaps_in(struct sheet *sheet, const struct track *track, const struct row *lane)
{
    for (size_t i = 0; i < track->spans.count;) {
        const struct span *first = &track->spans.at[i];
        int32_t kind = sheet->timeline->shapes.at[first->shape].kind;
        int64_t end = first->end;
        /* Those that the eye cannot tell apart become one. */
        for (i++;
             i < track->spans.count && sheet_x(sheet, track->spans.at[i].begin) < sheet_x(sheet, end) + 1;
             i++)
            end = track->spans.at[i].end > end ? track->spans.at[i].end : end;
        struct box box = sheet_box(sheet, lane, first->begin, end);
        if (box.width < 0)
            continue;
        box.width = fmax(1, box.width);
        canvas_hatch(sheet->canvas, box, kind_styles[kind].color);
        sheet->kinds_used[kind] = true;
    }
}

static void paint_gaps(struct sheet *sheet, const struct track *track)
{
    const struct row *first = sheet_lane(sheet, track->rank, UINT32_MAX);

    for (const struct row *row = first; row < sheet->rows.at + sheet->rows.count && row->rank == first->rank;
         row++)
        if (row->track->type == TRACK_CALLS)
            paint_gaps_in(sheet, track, row);
}

void sheet_paint_ground(struct sheet *sheet)
{
    VEC_EACH (row, sheet->rows)
        if (row->track->type == TRACK_CALLS)
            canvas_box(sheet->canvas, sheet_box(sheet, row, row->rank->begin, row->rank->end),
                       COLOR_APPLICATION);
    VEC_EACH (track, sheet->timeline->tracks)
        if (track->type == TRACK_GAPS && track->level != KIND_LOST)
            paint_gaps(sheet, track);
}

static void paint_marks(struct sheet *sheet, const struct track *track, const struct row *lane)
{
    uint32_t color = kind_styles[KIND_MARK].color;
    double free_from = sheet->plot.x, y = lane->y;

    for (size_t i = 0; i < track->spans.count; i++) {
        double x = sheet_x(sheet, track->spans.at[i].begin);
        if (x < free_from)
            continue;
        free_from = x + 4;
        canvas_box(sheet->canvas, (struct box){x - 0.75, y, 1.5, lane->height}, color);
        if (lane->height >= 12)
            canvas_triangle(sheet->canvas, (struct point[]){{x, y}, {x + 8, y + 3.5}, {x, y + 7}}, color);
        sheet->kinds_used[KIND_MARK] = true;
    }
}

/* A bar along the top of the lane. Where the path changes ranks too fast to see, a rank's share is a shade.
 */
static void paint_path(struct sheet *sheet, const struct track *track, const struct row *lane)
{
    size_t columns = (size_t)sheet->plot.width;
    struct shares shares = {sheet->timeline->begin, sheet->timeline->end, columns, 1,
                            alloc_zeroed(columns, sizeof(float))};
    double thickness = fmin(4, fmax(1, round(lane->height / 8)));
    bool free_above = lane == sheet->rows.at || lane[-1].rank != lane->rank;
    double y = lane->y - (thickness > 2 && free_above ? thickness : 0);

    shares_add_track(&shares, sheet->timeline, track, 4);
    for (size_t column = 0, from = 0; column < columns; column++) {
        long shade = lround(fmin(4, shares.at[column]));
        if (column + 1 < columns && lround(fmin(4, shares.at[column + 1])) == shade)
            continue;
        if (shade)
            canvas_box(sheet->canvas,
                       (struct box){sheet->plot.x + (double)from, y, (double)(column + 1 - from), thickness},
                       SEE_THROUGH(COLOR_INK, (4 - shade) * 63));
        sheet->any_path |= shade > 0;
        from = column + 1;
    }
    free(shares.at);
}

static void paint_arrow(const struct sheet *sheet, struct point from, struct point to, uint32_t color)
{
    double left = sheet->plot.x, right = left + sheet->plot.width,
           size = fmin(7, fmax(2.5, sheet->lane_height / 3));
    double slope = to.x > from.x ? (to.y - from.y) / (to.x - from.x) : 0,
           angle = atan2(to.y - from.y, to.x - from.x);
    struct point head[3] = {to};

    if (to.x < left || from.x > right)
        return;
    canvas_line(sheet->canvas, (struct point){fmax(from.x, left), from.y + slope * fmax(0, left - from.x)},
                (struct point){fmin(to.x, right), to.y - slope * fmax(0, to.x - right)}, 0.9, color);
    for (int i = 1; i < 3; i++) {
        double turn = angle + (i == 1 ? 0.4 : -0.4);
        head[i] = (struct point){to.x - size * cos(turn), to.y - size * sin(turn)};
    }
    if (to.x <= right)
        canvas_triangle(sheet->canvas, head, color);
}

static void paint_messages(struct sheet *sheet, const struct track *track, const struct row *lane, size_t all)
{
    for (size_t i = 0; i < track->spans.count; i++) {
        const struct span *span = &track->spans.at[i];
        const struct shape *shape = &sheet->timeline->shapes.at[span->shape];
        const struct row *to = sheet_lane(sheet, shape->to, (uint32_t)shape->to_thread);
        if (!to)
            continue;
        paint_arrow(sheet, (struct point){sheet_x(sheet, span->begin), lane->y + lane->height / 2},
                    (struct point){sheet_x(sheet, span->end), to->y + to->height / 2},
                    SEE_THROUGH(COLOR_INK, all > 200 ? 140 : 64));
        sheet->any_arrow = true;
    }
}

void sheet_paint_overlays(struct sheet *sheet)
{
    static const enum track_type order[] = {TRACK_GAPS, TRACK_PATH, TRACK_MESSAGES, TRACK_MARKS};
    const struct timeline *timeline = sheet->timeline;
    size_t messages = 0;

    for (size_t i = 0; i < timeline->tracks.count; i++)
        messages += timeline->tracks.at[i].type == TRACK_MESSAGES ? timeline->tracks.at[i].spans.count : 0;
    sheet->arrows_left_out =
        sheet->shown[TRACK_MESSAGES] &&
        (double)messages > fmin(MOST_ARROWS, fmax(2, (double)timeline->ranks.count) * sheet->plot.width / 16);
    for (size_t step = 0; step < COUNT_OF(order); step++) {
        for (size_t i = 0; i < timeline->tracks.count && sheet->shown[order[step]]; i++) {
            const struct track *track = &timeline->tracks.at[i];
            if (track->type != order[step])
                continue;
            const struct row *lane = sheet_lane(sheet, track->rank, track->thread);
            if (track->type == TRACK_GAPS && track->level == KIND_LOST)
                paint_gaps(sheet, track);
            else if (track->type == TRACK_PATH)
                paint_path(sheet, track, lane);
            else if (track->type == TRACK_MARKS)
                paint_marks(sheet, track, lane);
            else if (track->type == TRACK_MESSAGES && !sheet->arrows_left_out)
                paint_messages(sheet, track, lane, messages);
        }
    }
}
