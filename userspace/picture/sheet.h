/* The places of a timeline's rows on a picture, and what is painted in them. */
#pragma once

#include "picture/canvas.h"
#include "picture/timeline.h"

struct row {
    const struct track *track;
    const struct timeline_rank *rank;
    double y, height;
    bool dense; /* shows shares of time, not single spans */
};

struct sheet {
    struct canvas *canvas;
    const struct timeline *timeline;
    bool shown[TRACK_TYPES];
    struct box plot;
    double lane_height;
    double host_width; /* of the column of hosts */
    VEC(struct row) rows;
    struct map lanes; /* rank << 32 | thread -> its row, from 1; thread UINT32_MAX is a rank's first */
    /* What painting found, for the legend. */
    bool kinds_used[KINDS];
    bool any_path, any_arrow, arrows_left_out, calls_dense;
};

/* Sets the rows and the plot's height. */
void sheet_lay_out(struct sheet *sheet);
/* The row of a thread's calls, or else the rank's first such row. NULL for a rank that is not shown. */
const struct row *sheet_lane(const struct sheet *sheet, int32_t rank, uint32_t thread);

static inline double sheet_x(const struct sheet *sheet, int64_t time)
{
    const struct timeline *timeline = sheet->timeline;

    return sheet->plot.x +
           (double)(time - timeline->begin) * sheet->plot.width / (double)(timeline->end - timeline->begin);
}

/* The part of a row from begin to end that lies in the plot. Its width is negative if there is none. */
struct box sheet_box(const struct sheet *sheet, const struct row *row, int64_t begin, int64_t end);

/* The lanes' background, and the periods in which it may hide calls. */
void sheet_paint_ground(struct sheet *sheet);
void sheet_paint_rows(struct sheet *sheet);
/* Lost calls, the critical path, arrows and marks. */
void sheet_paint_overlays(struct sheet *sheet);
