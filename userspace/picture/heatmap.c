#include "picture/heatmap.h"

#include <math.h>

#include "base/units.h"
#include "picture/caption.h"
#include "picture/palette.h"

#define SIDE 512.0
#define TOP 72.0
#define LABEL_SIZE 13
#define MOST_LABEL_WIDTH 170
#define MOST_GROUPS_WITH_VALUES 8
#define MOST_GROUPS_WITH_GRID 64
#define COLOR_EMPTY 0xf1f3f5

struct heatmap {
    struct canvas *canvas;
    const struct matrix *matrix;
    enum metric_id metric;
    size_t side;
    double left, cell;
    bool log, any, any_empty, any_zero;
    double low, high;
};

static struct units_text format_value(const struct metric *metric, double value)
{
    struct units_text out;
    double size = fabs(value);

    if (strcmp(metric->unit, "bytes") == 0)
        out = units_bytes(size);
    else if (strcmp(metric->unit, "seconds") == 0)
        out = units_duration(size * 1e9);
    else if (size >= 999.5 && size < 1e18)
        out = units_count((uint64_t)llround(size));
    else
        snprintf(out.text, sizeof out.text, "%.3g", size);
    if (value < 0) {
        memmove(out.text + 1, out.text, sizeof out.text - 2);
        out.text[0] = '-';
    }
    return out;
}

static void find_range(struct heatmap *self, enum heatmap_scale scale)
{
    double least_positive = INFINITY;

    for (size_t i = 0; i < self->side * self->side; i++) {
        double value = matrix_value(self->matrix, self->metric, i / self->side, i % self->side);
        self->any_empty |= isnan(value);
        self->any |= !isnan(value);
        self->any_zero |= value <= 0;
        self->low = fmin(self->low, value);
        self->high = fmax(self->high, value);
        if (value > 0)
            least_positive = fmin(least_positive, value);
    }
    /* What was waited for long matters, not how short the shortest wait was. */
    bool wide = self->high > 100 * least_positive && self->metric != METRIC_WAIT;

    self->log = self->high > 0 && (scale == SCALE_LOG || (scale == SCALE_AUTOMATIC && wide));
    if (self->log)
        self->low = fmin(least_positive, self->high / 10);
    else if (self->high == self->low)
        self->high = self->low + 1;
}

static double share_of(const struct heatmap *self, double value)
{
    if (self->log)
        return value > 0 ? log(value / self->low) / log(self->high / self->low) : 0;
    return (value - self->low) / (self->high - self->low);
}

static uint32_t color_of(const struct heatmap *self, double value)
{
    return isnan(value) ? COLOR_EMPTY : palette_ramp(share_of(self, value));
}

static void draw_cells(const struct heatmap *self)
{
    size_t side = self->side;
    uint32_t *pixels = alloc_zeroed(side * side, sizeof *pixels);
    double gap = side <= 16 ? 1 : 0.25;

    for (size_t i = 0; i < side * side; i++) {
        size_t row = i / side, column = i % side;
        double value = matrix_value(self->matrix, self->metric, row, column);
        double x = self->left + (double)column * self->cell, y = TOP + (double)row * self->cell;
        pixels[i] = color_of(self, value);
        if (side <= MOST_GROUPS_WITH_GRID)
            canvas_box(self->canvas,
                       (struct box){x + gap, y + gap, self->cell - 2 * gap, self->cell - 2 * gap}, pixels[i]);
        if (side <= MOST_GROUPS_WITH_VALUES && !isnan(value))
            canvas_text(self->canvas, x + self->cell / 2, y + self->cell / 2,
                        format_value(&metrics[self->metric], value).text,
                        (struct text_style){fmin(20, self->cell / 5.6), palette_text_on(pixels[i]),
                                            .align = ALIGN_CENTER});
    }
    if (side > MOST_GROUPS_WITH_GRID)
        canvas_pixels(self->canvas, (struct box){self->left, TOP, SIDE, SIDE}, pixels, (int)side, (int)side);
    free(pixels);
}

static void draw_axes(const struct heatmap *self, double label_width, bool upward)
{
    struct text_style label = {LABEL_SIZE, COLOR_INK, ALIGN_RIGHT, .most_width = MOST_LABEL_WIDTH};
    struct text_style below = label, title = {15, COLOR_INK, .align = ALIGN_CENTER};
    size_t step = 1;

    below.upward = upward;
    below.align = upward ? ALIGN_RIGHT : ALIGN_CENTER;
    while ((double)step * self->cell < (upward ? LABEL_SIZE + 2 : label_width + 12))
        step *= 2;
    for (size_t i = 0; i < self->side; i += step) {
        double middle = ((double)i + 0.5) * self->cell;
        canvas_text(self->canvas, self->left - 9, TOP + middle, self->matrix->groups.at[i].label, label);
        canvas_text(self->canvas, self->left + middle, TOP + SIDE + (upward ? 9 : 16),
                    self->matrix->groups.at[i].label, below);
        canvas_box(self->canvas, (struct box){self->left - 5, TOP + middle - 0.5, 4, 1}, COLOR_SOFT);
        canvas_box(self->canvas, (struct box){self->left + middle - 0.5, TOP + SIDE + 1, 1, 4}, COLOR_SOFT);
    }
    char *senders = matrix_axis_title(self->matrix, self->metric, true);
    char *receivers = matrix_axis_title(self->matrix, self->metric, false);

    canvas_text(self->canvas, self->left + SIDE / 2, TOP + SIDE + 28 + (upward ? label_width : LABEL_SIZE),
                receivers, title);
    title.upward = true;
    canvas_text(self->canvas, 24, TOP + SIDE / 2, senders, title);
    free(senders);
    free(receivers);
}

/* Round values: powers of two for bytes, which are printed in KiB and MiB, and of ten for the rest. */
static double tick_value(const struct heatmap *self, int n)
{
    bool bytes = strcmp(metrics[self->metric].unit, "bytes") == 0,
         whole = bytes || self->metric == METRIC_COUNT;

    if (self->log && bytes) {
        double step = ceil(log2(self->high / self->low) / 8);
        return exp2((ceil(log2(self->low) / step) + n) * step);
    }
    if (self->log && self->high < 300 * self->low) {
        double value = nice_step(self->low);
        while (n--)
            value = nice_step(value * 1.1);
        return value;
    }
    if (self->log) {
        double step = ceil(log10(self->high / self->low) / 10);
        return pow(10, (ceil(log10(self->low) / step) + n) * step);
    }
    double least = fmax((self->high - self->low) / 7, whole ? 1 : 0);
    double step = bytes ? exp2(ceil(log2(least))) : nice_step(least);

    return (ceil(self->low / step) + n) * step;
}

static void draw_scale(const struct heatmap *self)
{
    const struct metric *metric = &metrics[self->metric];
    struct box bar = {self->left + SIDE + 24, TOP, 18, SIDE - (self->any_empty ? 36 : 0)};
    struct text_style label = {LABEL_SIZE, COLOR_INK, .align = ALIGN_LEFT};
    uint32_t ramp[256];

    if (self->any_empty) {
        canvas_box(self->canvas, (struct box){bar.x, TOP + SIDE - 18, 18, 18}, COLOR_RULE);
        canvas_box(self->canvas, (struct box){bar.x + 1, TOP + SIDE - 17, 16, 16}, COLOR_EMPTY);
        canvas_text(self->canvas, bar.x + 26, TOP + SIDE - 9, "no data", label);
    }
    if (!self->any)
        return;
    for (size_t i = 0; i < COUNT_OF(ramp); i++)
        ramp[i] = palette_ramp(1 - (double)i / 255);
    canvas_pixels(self->canvas, bar, ramp, 1, COUNT_OF(ramp));
    for (int n = 0; n < 16 && share_of(self, tick_value(self, n)) <= 1.000001; n++) {
        double value = tick_value(self, n), y = bar.y + bar.height * (1 - share_of(self, value));
        canvas_box(self->canvas, (struct box){bar.x + bar.width, y - 0.5, 4, 1}, COLOR_SOFT);
        canvas_text(self->canvas, bar.x + 26, y, format_value(metric, value).text, label);
    }
    char *title = alloc_printf("%s (%s, %s scale%s)", metric->name, *metric->unit ? metric->unit : "messages",
                               self->log ? "logarithmic" : "linear",
                               self->log && self->any_zero ? " with 0 at its foot" : "");

    canvas_text(self->canvas, bar.x + 116, bar.y + bar.height / 2, title,
                (struct text_style){14, COLOR_SOFT, ALIGN_CENTER, .upward = true});
    free(title);
}

static void draw_heading(const struct heatmap *self, double width)
{
    const struct job *job = self->matrix->results->job;
    const struct metric *metric = &metrics[self->metric];
    char *title = alloc_printf("%s, by %s", metric->title, self->matrix->by_host ? "host" : "rank");
    char *caption = caption_of(self->matrix->results),
         *line = alloc_printf("%s · %s", caption_name(job), caption);

    canvas_text(self->canvas, self->left, 26, title,
                (struct text_style){19, COLOR_INK, .bold = true, .most_width = width});
    canvas_text(self->canvas, self->left, 51, line, (struct text_style){13, COLOR_SOFT, .most_width = width});
    free(title);
    free(caption);
    free(line);
}

bool heatmap_draw(FILE *out, enum picture_format format, const struct matrix *matrix, enum metric_id metric,
                  enum heatmap_scale scale)
{
    struct heatmap self = {.matrix = matrix, .metric = metric, .side = matrix->groups.count};
    char *note = matrix_note(matrix);
    double label_width = 0;

    for (size_t i = 0; i < self.side; i++)
        label_width = fmax(label_width, canvas_text_width(matrix->groups.at[i].label, LABEL_SIZE, false));
    label_width = ceil(fmin(label_width, MOST_LABEL_WIDTH));
    self.left = 54 + label_width;
    self.cell = SIDE / (double)self.side;
    bool upward = matrix->by_host && label_width + 12 > self.cell;
    double width = self.left + SIDE + 164,
           height = TOP + SIDE + 52 + (upward ? label_width : LABEL_SIZE) + (*note ? 22 : 0);

    find_range(&self, scale);
    self.canvas = canvas_open(out, format, (int)width, (int)height);
    draw_heading(&self, width - self.left - 10);
    draw_cells(&self);
    draw_axes(&self, label_width, upward);
    draw_scale(&self);
    canvas_text(self.canvas, self.left, height - 20, note,
                (struct text_style){13, COLOR_SOFT, .most_width = width - self.left - 10});
    free(note);
    return canvas_close(self.canvas);
}
