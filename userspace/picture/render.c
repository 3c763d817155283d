#include "picture/render.h"

#include <math.h>

#include "base/units.h"
#include "picture/caption.h"
#include "picture/sheet.h"

#define MARGIN 16.0
#define HOST_WIDTH 20.0
#define MOST_HOST_WIDTH 130.0
#define MOST_RANKS_WITH_ROWS 16
#define LEGEND_LINE 22.0

static void draw_host(const struct sheet *sheet, const struct row *first, const struct row *last)
{
    struct box box = {MARGIN, first->y, sheet->host_width, last->y + last->height - first->y};
    const char *name = sheet->timeline->job->hosts.at[first->rank->host].name ?: "";

    if (first > sheet->rows.at && box.height >= 14)
        canvas_box(sheet->canvas,
                   (struct box){MARGIN, (first->y + first[-1].y + first[-1].height) / 2 - 1.25,
                                sheet->plot.x + sheet->plot.width - MARGIN, 0.5},
                   COLOR_SOFT);
    canvas_box(sheet->canvas, box, COLOR_APPLICATION);
    if (sheet->host_width > HOST_WIDTH && box.height >= 12)
        canvas_text(sheet->canvas, MARGIN + 4, box.y + box.height / 2, name,
                    (struct text_style){12, COLOR_INK, .most_width = box.width - 8});
    else if (box.height >= 20)
        canvas_text(
            sheet->canvas, MARGIN + HOST_WIDTH / 2, box.y + box.height / 2, name,
            (struct text_style){12, COLOR_INK, ALIGN_CENTER, .upward = true, .most_width = box.height - 4});
}

static void draw_labels(const struct sheet *sheet)
{
    const struct row *end = sheet->rows.at + sheet->rows.count, *host_first = sheet->rows.at;
    double left = MARGIN + sheet->host_width + 8, right = sheet->plot.x - 8;
    size_t step = 1;

    while ((double)step * sheet->plot.height / (double)sheet->timeline->ranks.count < 16 &&
           step < sheet->timeline->ranks.count)
        step *= 2;
    for (const struct row *row = sheet->rows.at; row < end; row++) {
        double middle = row->y + row->height / 2, taken = 0;
        char text[32], *label = caption_row(sheet->timeline, row->rank, row->track);
        if (row == sheet_lane(sheet, row->rank->rank, UINT32_MAX) &&
            (size_t)(row->rank - sheet->timeline->ranks.at) % step == 0) {
            snprintf(text, sizeof text, "rank %d", row->rank->rank);
            canvas_text(sheet->canvas, left, middle, text, (struct text_style){13, .color = COLOR_INK});
            taken = canvas_text_width(text, 13, false) + 6;
        }
        if (sheet->lane_height >= 11 && right - left > taken)
            canvas_text(
                sheet->canvas, right, fmax(middle, row->y + 5), label,
                (struct text_style){10.5, COLOR_SOFT, ALIGN_RIGHT, .most_width = right - left - taken});
        free(label);
        /* Where a rank has many rows, the gap alone does not tell whose they are. */
        if (row + 1 < end && row[1].rank != row->rank && row[1].rank->host == row->rank->host &&
            row[1].track->type != TRACK_CALLS)
            canvas_box(sheet->canvas,
                       (struct box){left, (row->y + row->height + row[1].y) / 2,
                                    sheet->plot.x + sheet->plot.width - left, 0.5},
                       COLOR_RULE);
        if (row + 1 == end || row[1].rank->host != row->rank->host) {
            draw_host(sheet, host_first, row);
            host_first = row + 1;
        }
    }
}

static void draw_axis(const struct sheet *sheet)
{
    const struct timeline *timeline = sheet->timeline;
    double y = sheet->plot.y + sheet->plot.height + 6;
    int64_t step =
        llround(fmax(1, nice_step((double)(timeline->end - timeline->begin) * 90 / sheet->plot.width)));
    int decimals = (int)fmax(0, 9 - floor(log10((double)step) + 1e-9));

    canvas_box(sheet->canvas, (struct box){sheet->plot.x, y, sheet->plot.width, 1}, COLOR_SOFT);
    for (int64_t time = timeline->begin / step * step; time <= timeline->end; time += step) {
        double x = sheet_x(sheet, time);
        char text[40];
        if (time < timeline->begin)
            continue;
        snprintf(text, sizeof text, "%.*f", decimals, (double)time / 1e9);
        canvas_box(sheet->canvas, (struct box){x - 0.5, y, 1, 6}, COLOR_SOFT);
        x = fmin(x, sheet->plot.x + sheet->plot.width + MARGIN - canvas_text_width(text, 12, false) / 2);
        canvas_text(sheet->canvas, x, y + 17, text,
                    (struct text_style){12, COLOR_INK, .align = ALIGN_CENTER});
    }
    canvas_text(sheet->canvas, MARGIN, y + 17, "time (s)", (struct text_style){12, .color = COLOR_SOFT});
}

/* Moves the place past a name, and returns the box for its key. */
static struct box place_key(const struct sheet *sheet, struct point *at, const char *name)
{
    double width = 24 + canvas_text_width(name, 13, false);

    if (at->x + width > sheet->plot.x + sheet->plot.width)
        *at = (struct point){sheet->plot.x, at->y + LEGEND_LINE};
    at->x += width + 20;
    return (struct box){at->x - width - 20, at->y - 6.5, 18, 13};
}

static struct box add_key(const struct sheet *sheet, struct point *at, const char *name)
{
    struct box key = place_key(sheet, at, name);

    canvas_text(sheet->canvas, key.x + 24, at->y, name, (struct text_style){13, .color = COLOR_INK});
    return key;
}

/* Enough for each key that painting may call for. */
static double legend_height(const struct sheet *sheet)
{
    const struct timeline *timeline = sheet->timeline;
    struct point at = {sheet->plot.x, LEGEND_LINE};
    bool possible[KINDS] = {[KIND_WAITING] = true};

    VEC_EACH (shape, timeline->shapes)
        possible[shape->kind] = true;
    place_key(sheet, &at, caption_background(timeline->results));
    for (int kind = 0; kind < KINDS; kind++)
        if (kind_styles[kind].legend && (possible[kind] || timeline->bins))
            place_key(sheet, &at, kind_styles[kind].name);
    place_key(sheet, &at, "critical path");
    place_key(sheet, &at, "message");
    return at.y;
}

static void draw_legend(const struct sheet *sheet)
{
    struct point at = {sheet->plot.x, sheet->plot.y + sheet->plot.height + 54};

    canvas_box(sheet->canvas, add_key(sheet, &at, caption_background(sheet->timeline->results)),
               COLOR_APPLICATION);
    for (int kind = 0; kind < KINDS; kind++) {
        const struct kind_style *style = &kind_styles[kind];
        if (style->legend && sheet->kinds_used[kind])
            (style->hatched ? canvas_hatch : canvas_box)(sheet->canvas, add_key(sheet, &at, style->name),
                                                         style->color);
    }
    if (sheet->any_path) {
        struct box key = add_key(sheet, &at, "critical path");
        canvas_box(sheet->canvas, (struct box){key.x, at.y - 2, key.width, 4}, COLOR_INK);
    }
    if (sheet->any_arrow) {
        double x = add_key(sheet, &at, "message").x;
        canvas_line(sheet->canvas, (struct point){x, at.y}, (struct point){x + 12, at.y}, 1, COLOR_INK);
        canvas_triangle(sheet->canvas,
                        (struct point[]){{x + 18, at.y}, {x + 11, at.y - 3}, {x + 11, at.y + 3}}, COLOR_INK);
    }
}

static void draw_heading(const struct sheet *sheet, const char *title)
{
    const struct timeline *timeline = sheet->timeline;
    double width = sheet->plot.x + sheet->plot.width - MARGIN;
    char *caption = caption_of(timeline->results), *extent = caption_extent(timeline);
    char *line = alloc_printf(
        "%s · %s%s%s", caption, extent,
        sheet->calls_dense && timeline->results->has_times ? " · heights are shares of time" : "",
        sheet->arrows_left_out && !sheet->calls_dense ? " · too many messages for arrows" : "");

    canvas_text(sheet->canvas, MARGIN, 26, title,
                (struct text_style){19, COLOR_INK, .bold = true, .most_width = width});
    canvas_text(sheet->canvas, MARGIN, 51, line, (struct text_style){13, COLOR_SOFT, .most_width = width});
    free(caption);
    free(extent);
    free(line);
}

static void choose_layers(struct sheet *sheet, const struct render_options *options)
{
    bool few = sheet->timeline->ranks.count <= MOST_RANKS_WITH_ROWS;

    for (int type = 0; type < TRACK_TYPES; type++) {
        bool usual = type >= TRACK_MARKS || (few && type != TRACK_COUNTER);
        sheet->shown[type] = options->layers[type] ? options->layers[type] == LAYER_SHOWN : usual;
    }
}

/* Hosts' names stand upright if each has room for that. Needs the rows. */
static double host_width(const struct sheet *sheet)
{
    const struct row *first = sheet->rows.at, *end = first + sheet->rows.count;
    double widest = 0, tallest = 0;
    bool fit = true;

    for (const struct row *row = first; row < end; row++) {
        if (row + 1 < end && row[1].rank->host == row->rank->host)
            continue;
        double width =
            canvas_text_width(sheet->timeline->job->hosts.at[row->rank->host].name ?: "", 12, false);
        double height = row->y + row->height - first->y;
        fit &= width <= height - 4;
        widest = fmax(widest, width);
        tallest = fmax(tallest, height);
        first = row + 1;
    }
    return fit || tallest < 12 ? HOST_WIDTH : fmin(MOST_HOST_WIDTH, ceil(widest) + HOST_WIDTH / 2);
}

/* As wide as the labels need, up to a limit. */
static double gutter_width(const struct sheet *sheet)
{
    const struct timeline *timeline = sheet->timeline;
    double widest = 0;
    char text[32];

    snprintf(text, sizeof text, "rank %zu", timeline->job->ranks.count - 1);
    for (size_t i = 1; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.at[i];
        if (track->type == TRACK_COUNTER && sheet->shown[TRACK_COUNTER])
            widest = fmax(widest, 100);
        else if (track->type <= TRACK_SAMPLES && track->rank == track[-1].rank &&
                 track->thread != track[-1].thread && track[-1].thread)
            widest = 140;
    }
    return ceil(MARGIN + sheet->host_width + 18 + fmax(widest, fmax(52, canvas_text_width(text, 13, false))));
}

bool render_timeline(FILE *out, const struct timeline *timeline, const struct render_options *options)
{
    struct sheet sheet = {.timeline = timeline};
    char *omissions = caption_omissions(timeline->results);

    choose_layers(&sheet, options);
    sheet.plot = (struct box){0, *omissions ? 98 : 78, options->width, 0};
    /* The rows' heights decide the gutter, and the width that is left decides which rows are dense. */
    sheet_lay_out(&sheet);
    sheet.host_width = host_width(&sheet);
    sheet.plot.x = gutter_width(&sheet);
    sheet.plot.width = options->width - sheet.plot.x - 1.5 * MARGIN;
    sheet_lay_out(&sheet);
    sheet.canvas = canvas_open(out, options->format, options->width,
                               (int)(sheet.plot.y + sheet.plot.height + 52 + legend_height(&sheet)));
    sheet_paint_ground(&sheet);
    sheet_paint_rows(&sheet);
    sheet_paint_overlays(&sheet);
    draw_heading(&sheet, options->title ?: caption_name(timeline->job));
    canvas_text(sheet.canvas, MARGIN, 71, omissions,
                (struct text_style){13, COLOR_SOFT, .most_width = options->width - 2 * MARGIN});
    draw_labels(&sheet);
    draw_axis(&sheet);
    draw_legend(&sheet);
    free(omissions);
    free(sheet.rows.at);
    map_free(&sheet.lanes);
    return canvas_close(sheet.canvas);
}
