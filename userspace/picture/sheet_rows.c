#include <math.h>

#include "analysis/counters.h"
#include "base/units.h"
#include "picture/sheet.h"

#define LEAST_NAMED_WIDTH 38

static uint32_t span_color(const struct timeline *timeline, const struct track *track,
                           const struct span *span)
{
    const struct shape *shape = &timeline->shapes.at[span->shape];

    if (shape->kind == KIND_ZONE)
        return palette_pastels[shape->name % PASTELS];
    return track->type == TRACK_FRAMES && span->value % 2 ? COLOR_RULE : kind_styles[shape->kind].color;
}

static enum span_kind layer_kind(const struct track *track, size_t layer)
{
    static const enum span_kind kinds[TRACK_TYPES] = {[TRACK_FRAMES] = KIND_FRAME,
                                                      [TRACK_ZONES] = KIND_ZONE,
                                                      [TRACK_SAMPLES] = KIND_ZONE,
                                                      [TRACK_LOCKS] = KIND_LOCK,
                                                      [TRACK_REQUESTS] = KIND_REQUEST};

    return track->type == TRACK_CALLS ? layer : kinds[track->type];
}

/* Stacks one column's shares upward from bottom. A pixel that several kinds share gets their mix. */
static void stack_column(uint32_t *bottom, size_t pitch, int height, const struct track *track,
                         const float *shares)
{
    size_t layers = track_layers(track), layer = 0;
    double rest = fmax(0, shares[0]) * height;

    for (int y = 0; y < height; y++) {
        double mix[3] = {0}, filled = 0;
        while (filled < 0.999) {
            while (rest <= 0 && ++layer < layers)
                rest = (double)shares[layer] * height;
            if (layer >= layers)
                break;
            double part = fmin(rest, 1 - filled);
            for (int c = 0; c < 3; c++)
                mix[c] += (kind_styles[layer_kind(track, layer)].color >> 8 * c & 255) * part;
            rest -= part;
            filled += part;
        }
        if (filled <= 0)
            return;
        uint32_t pixel = (uint32_t)lround(255 * (1 - filled)) << 24;
        for (int c = 0; c < 3; c++)
            pixel |= (uint32_t)lround(mix[c] / filled) << 8 * c;
        *(bottom - (size_t)y * pitch) = pixel;
    }
}

static void paint_dense(struct sheet *sheet)
{
    const struct timeline *timeline = sheet->timeline;
    size_t columns = (size_t)sheet->plot.width, lines = (size_t)lround(sheet->plot.height * CANVAS_DENSITY);
    uint32_t *pixels = alloc_zeroed(columns * lines, sizeof *pixels);
    struct shares shares = {timeline->begin, timeline->end, columns, 0,
                            alloc_zeroed(columns * CALL_KINDS, sizeof(float))};

    memset(pixels, 255, columns * lines * sizeof *pixels);
    for (const struct row *row = sheet->rows.at; row < sheet->rows.at + sheet->rows.count; row++) {
        if (!row->dense)
            continue;
        size_t bottom = (size_t)lround((row->y + row->height - sheet->plot.y) * CANVAS_DENSITY) - 1;
        shares.layers = track_layers(row->track);
        memset(shares.at, 0, columns * shares.layers * sizeof *shares.at);
        shares_add_track(&shares, timeline, row->track, 1);
        for (size_t column = 0; column < columns; column++) {
            const float *own = &shares.at[column * shares.layers];
            stack_column(&pixels[bottom * columns + column], columns,
                         (int)lround(row->height * CANVAS_DENSITY), row->track, own);
            for (size_t layer = 0; layer < shares.layers; layer++)
                sheet->kinds_used[layer_kind(row->track, layer)] |= own[layer] > 0.001;
        }
    }
    canvas_pixels(sheet->canvas, sheet->plot, pixels, (int)columns, (int)lines);
    free(shares.at);
    free(pixels);
}

static void paint_spans(struct sheet *sheet, const struct row *row)
{
    const struct track *track = row->track;

    for (size_t i = 0; i < track->spans.count; i++) {
        const struct span *span = &track->spans.at[i];
        struct box box = sheet_box(sheet, row, span->begin, span->end);
        if (box.width < 0)
            continue;
        /* A sliver of background tells neighbours of one colour apart. */
        box.width = box.width > 5 ? box.width - 0.5 : fmax(0.7, box.width);
        canvas_box(sheet->canvas, box, span_color(sheet->timeline, track, span));
        sheet->kinds_used[sheet->timeline->shapes.at[span->shape].kind] = true;
        if (track->type != TRACK_CALLS || !span->value)
            continue;
        box.width = fmin(box.width, sheet_x(sheet, span->begin + span->value) - box.x);
        canvas_box(sheet->canvas, box, kind_styles[KIND_WAITING].color);
        sheet->kinds_used[KIND_WAITING] = true;
    }
}

/* Drops "MPI_", or C++ scopes from the outermost on, until the name fits. */
static const char *shortened(const char *name, double size, double width)
{
    while (canvas_text_width(name, size, false) > width) {
        size_t scope = strcspn(name, ":<(");
        if (strncmp(name, "MPI_", 4) == 0)
            return name + 4;
        if (strncmp(name + scope, "::", 2) != 0)
            break;
        name += scope + 2;
    }
    return name;
}

static void paint_names(const struct sheet *sheet, const struct row *row)
{
    const struct timeline *timeline = sheet->timeline;
    const struct track *track = row->track;
    double size = fmin(12, row->height - 3);

    for (size_t i = 0; i < track->spans.count; i++) {
        const struct span *span = &track->spans.at[i];
        struct box box = sheet_box(sheet, row, span->begin, span->end);
        struct box waiting =
            sheet_box(sheet, row, span->begin, span->begin + (track->type == TRACK_CALLS ? span->value : 0));
        bool waits = waiting.width > box.width / 2;
        /* The name goes into the longer part, so that it stands on one colour. */
        if (waits)
            box = waiting;
        else if (waiting.width > 0)
            box = sheet_box(sheet, row, span->begin + span->value, span->end);
        if (box.width < LEAST_NAMED_WIDTH)
            continue;
        uint32_t under = waits ? kind_styles[KIND_WAITING].color : span_color(timeline, track, span);
        const struct shape *shape = &timeline->shapes.at[span->shape];
        const char *name = timeline->texts.at[shape->name];
        char longer[200];
        if (shape->flags & MPITRACE_IN_PROGRESS && box.width > 220) {
            snprintf(longer, sizeof longer, "%.160s (had not returned)", name);
            name = longer;
        }
        if (track->type == TRACK_FRAMES) {
            snprintf(longer, sizeof longer, box.width > 110 ? "iteration %lld" : "%lld",
                     (long long)span->value);
            name = longer;
        }
        canvas_text(sheet->canvas, box.x + 4, box.y + box.height / 2, shortened(name, size, box.width - 8),
                    (struct text_style){size, palette_text_on(under), .most_width = box.width - 8});
    }
}

/* A step for each value, or for the highest in a column. */
static void paint_counter(const struct sheet *sheet, const struct row *row)
{
    const struct track *track = row->track;
    int64_t highest = 0;

    for (size_t i = 0; i < track->spans.count; i++)
        highest = track->spans.at[i].value > highest ? track->spans.at[i].value : highest;
    for (size_t i = 0; i < track->spans.count && highest;) {
        const struct span *first = &track->spans.at[i];
        double column = floor(sheet_x(sheet, first->begin)), peak = 0,
               scale = (row->height - 2) / (double)highest;
        for (; i < track->spans.count && sheet_x(sheet, track->spans.at[i].begin) < column + 1; i++)
            peak = fmax(peak, (double)track->spans.at[i].value * scale);
        double level = (double)track->spans.at[i - 1].value * scale, bottom = row->y + row->height;
        struct box box = sheet_box(sheet, row, first->begin,
                                   i < track->spans.count ? track->spans.at[i].begin : row->rank->end);
        canvas_box(sheet->canvas,
                   (struct box){column, bottom - level, floor(box.x + box.width) - column, level},
                   kind_styles[KIND_COUNTER].color);
        if (peak > level)
            canvas_box(sheet->canvas, (struct box){column, bottom - peak, 1, peak},
                       kind_styles[KIND_COUNTER].color);
    }
    char *text = alloc_printf("max %s", counter_is_bytes(sheet->timeline->job, track->level)
                                            ? units_bytes((double)highest).text
                                            : units_count((uint64_t)highest).text);

    canvas_text(sheet->canvas, sheet->plot.x + 4, row->y + row->height / 2, text,
                (struct text_style){11, .color = COLOR_SOFT});
    free(text);
}

void sheet_paint_rows(struct sheet *sheet)
{
    bool any_dense = false;

    for (size_t i = 0; i < sheet->rows.count; i++)
        any_dense |= sheet->rows.at[i].dense;
    if (any_dense)
        paint_dense(sheet);
    for (size_t i = 0; i < sheet->rows.count; i++) {
        const struct row *row = &sheet->rows.at[i];
        if (row->track->type == TRACK_COUNTER) {
            paint_counter(sheet, row);
            continue;
        }
        if (!row->dense)
            paint_spans(sheet, row);
        if (row->height >= 12)
            paint_names(sheet, row);
    }
}
