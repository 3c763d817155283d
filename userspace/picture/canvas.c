#include "picture/canvas.h"

#include <cairo.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/escape.h"
#include "base/log.h"
#include "picture/base64.h"
#include "picture/palette.h"

#define FONT "DejaVu Sans"
#define HATCH_STEP 7.0
#define ELLIPSIS "…"

struct canvas {
    FILE *out;
    cairo_t *pen; /* NULL for SVG */
};

enum picture_format picture_format_of(const char *path)
{
    const char *dot = strrchr(path, '.') ?: "";

    return !strcasecmp(dot, ".png") ? PICTURE_PNG : !strcasecmp(dot, ".svg") ? PICTURE_SVG : PICTURE_UNKNOWN;
}

static cairo_t *make_pen(int width, int height)
{
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_RGB24, width, height);
    cairo_t *pen = cairo_create(surface);
    cairo_font_options_t *options = cairo_font_options_create();

    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_set_font_options(pen, options);
    cairo_font_options_destroy(options);
    cairo_surface_destroy(surface);
    return pen;
}

struct canvas *canvas_open(FILE *out, enum picture_format format, int width, int height)
{
    struct canvas *canvas = alloc_zeroed(1, sizeof *canvas);

    canvas->out = out;
    if (format == PICTURE_PNG) {
        canvas->pen = make_pen(width * CANVAS_DENSITY, height * CANVAS_DENSITY);
        cairo_scale(canvas->pen, CANVAS_DENSITY, CANVAS_DENSITY);
    } else {
        fprintf(
            out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" "
            "xmlns:xlink=\"http://www.w3.org/1999/xlink\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
            "font-family=\"" FONT ", Verdana, sans-serif\">\n",
            width, height, width, height);
    }
    canvas_box(canvas, (struct box){0, 0, width, height}, COLOR_PAPER);
    return canvas;
}

/* A failed write is left for the owner of the stream to find. */
static cairo_status_t write_bytes(void *out, const unsigned char *data, unsigned bytes)
{
    fwrite(data, 1, bytes, out);
    return CAIRO_STATUS_SUCCESS;
}

bool canvas_close(struct canvas *canvas)
{
    cairo_status_t status = CAIRO_STATUS_SUCCESS;

    if (canvas->pen) {
        status =
            cairo_status(canvas->pen)
                ?: cairo_surface_write_to_png_stream(cairo_get_target(canvas->pen), write_bytes, canvas->out);
        cairo_destroy(canvas->pen);
    } else {
        fputs("</svg>\n", canvas->out);
    }
    free(canvas);
    if (status)
        log_error("cannot make the PNG (%s); choose fewer ranks, a smaller size or SVG",
                  cairo_status_to_string(status));
    return !status;
}

static double opacity(uint32_t color)
{
    return 1 - (color >> 24) / 255.0;
}

static void set_color(cairo_t *pen, uint32_t color)
{
    cairo_set_source_rgba(pen, (color >> 16 & 255) / 255.0, (color >> 8 & 255) / 255.0, (color & 255) / 255.0,
                          opacity(color));
}

static void end_element(struct canvas *canvas, const char *property, uint32_t color)
{
    fprintf(canvas->out, " %s=\"#%06x\"", property, color & 0xffffff);
    if (color >> 24)
        fprintf(canvas->out, " opacity=\"%.2f\"", opacity(color));
    fputs("/>\n", canvas->out);
}

void canvas_box(struct canvas *canvas, struct box box, uint32_t color)
{
    if (box.width <= 0 || box.height <= 0)
        return;
    if (canvas->pen) {
        set_color(canvas->pen, color);
        cairo_rectangle(canvas->pen, box.x, box.y, box.width, box.height);
        cairo_fill(canvas->pen);
        return;
    }
    fprintf(canvas->out, "<rect x=\"%.6g\" y=\"%.6g\" width=\"%.6g\" height=\"%.6g\"", box.x, box.y,
            box.width, box.height);
    end_element(canvas, "fill", color);
}

void canvas_line(struct canvas *canvas, struct point from, struct point to, double width, uint32_t color)
{
    if (canvas->pen) {
        set_color(canvas->pen, color);
        cairo_set_line_width(canvas->pen, width);
        cairo_move_to(canvas->pen, from.x, from.y);
        cairo_line_to(canvas->pen, to.x, to.y);
        cairo_stroke(canvas->pen);
        return;
    }
    fprintf(canvas->out, "<path d=\"M%.2f %.2fL%.2f %.2f\" stroke-width=\"%g\"", from.x, from.y, to.x, to.y,
            width);
    end_element(canvas, "stroke", color);
}

void canvas_hatch(struct canvas *canvas, struct box box, uint32_t color)
{
    double right = box.x + box.width, bottom = box.y + box.height;

    if (box.width < 4 || box.height < 4) {
        canvas_box(canvas, box, SEE_THROUGH(color, 120));
        return;
    }
    canvas_box(canvas, box, SEE_THROUGH(COLOR_PAPER, 170));
    /* Each line is x + y = sum, cut to the box. */
    for (long n = lround(ceil((box.x + box.y) / HATCH_STEP)); (double)n * HATCH_STEP < right + bottom; n++) {
        double sum = (double)n * HATCH_STEP, from = fmax(box.x, sum - bottom), to = fmin(right, sum - box.y);
        canvas_line(canvas, (struct point){from, sum - from}, (struct point){to, sum - to}, 1, color);
    }
}

void canvas_triangle(struct canvas *canvas, const struct point corners[3], uint32_t color)
{
    if (canvas->pen) {
        set_color(canvas->pen, color);
        for (int i = 0; i < 3; i++)
            cairo_line_to(canvas->pen, corners[i].x, corners[i].y);
        cairo_fill(canvas->pen);
        return;
    }
    fputs("<polygon points=\"", canvas->out);
    for (int i = 0; i < 3; i++)
        fprintf(canvas->out, "%.2f,%.2f%c", corners[i].x, corners[i].y, i < 2 ? ' ' : '"');
    end_element(canvas, "fill", color);
}

static uint32_t premultiplied(uint32_t color)
{
    uint32_t alpha = 255 - (color >> 24), pixel = alpha << 24;

    for (int shift = 0; shift < 24; shift += 8)
        pixel |= ((color >> shift & 255) * alpha + 127) / 255 << shift;
    return pixel;
}

void canvas_pixels(struct canvas *canvas, struct box box, uint32_t *pixels, int columns, int rows)
{
    for (size_t i = 0; i < (size_t)columns * (size_t)rows; i++)
        pixels[i] = premultiplied(pixels[i]);
    cairo_surface_t *image = cairo_image_surface_create_for_data((unsigned char *)pixels, CAIRO_FORMAT_ARGB32,
                                                                 columns, rows, columns * 4);
    cairo_t *pen = canvas->pen;

    if (pen) {
        cairo_save(pen);
        cairo_translate(pen, box.x, box.y);
        cairo_scale(pen, box.width / columns, box.height / rows);
        cairo_set_source_surface(pen, image, 0, 0);
        cairo_pattern_set_filter(cairo_get_source(pen), CAIRO_FILTER_NEAREST);
        cairo_pattern_set_extend(cairo_get_source(pen), CAIRO_EXTEND_PAD);
        cairo_rectangle(pen, 0, 0, columns, rows);
        cairo_fill(pen);
        cairo_restore(pen);
    } else {
        fprintf(canvas->out,
                "<image x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\" preserveAspectRatio=\"none\" "
                "image-rendering=\"optimizeSpeed\" style=\"image-rendering:pixelated\" "
                "xlink:href=\"data:image/png;base64,",
                box.x, box.y, box.width, box.height);
        FILE *encoded = base64_open(canvas->out, "");
        cairo_surface_write_to_png_stream(image, write_bytes, encoded);
        fclose(encoded);
        fputs("\"/>\n", canvas->out);
    }
    cairo_surface_destroy(image);
}

static void set_font(cairo_t *pen, double size, bool bold)
{
    cairo_select_font_face(pen, FONT, CAIRO_FONT_SLANT_NORMAL,
                           bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(pen, size);
}

/* Besides what a terminal must not get, XML and cairo refuse Unicode's non-characters. */
static void make_printable(const char *text, char *out, size_t size)
{
    escape_terminal(text, out, size);
    for (unsigned char *at = (unsigned char *)out; *at; at++) {
        size_t length = *at >= 0xf0 ? 4 : *at == 0xef ? 3 : 0;
        bool plane_end =
            length && (at[length - 3] & 15) == 15 && at[length - 2] == 0xbf && at[length - 1] >= 0xbe;
        if (plane_end || (length == 3 && at[1] == 0xb7 && at[2] >= 0x90 && at[2] <= 0xaf))
            memset(at, '?', length);
    }
}

static double measure(const char *printable, double size, bool bold)
{
    cairo_t *pen = make_pen(1, 1);
    cairo_text_extents_t extents;

    set_font(pen, size, bold);
    cairo_text_extents(pen, printable, &extents);
    cairo_destroy(pen);
    return extents.x_advance;
}

double canvas_text_width(const char *text, double size, bool bold)
{
    char printable[1024];

    make_printable(text, printable, sizeof printable);
    return measure(printable, size, bold);
}

/* Returns the width. text has room for an ellipsis after it. */
static double cut_to_fit(char *text, struct text_style style)
{
    double width = measure(text, style.size, style.bold);

    for (size_t length = strlen(text); style.most_width && width > style.most_width;) {
        length = length ? (size_t)((double)(length - 1) * fmax(0, style.most_width) / width) : 0;
        while (length && (text[length] & 0xc0) == 0x80)
            length--;
        if (length < 2) {
            *text = '\0';
            return 0;
        }
        memcpy(text + length, ELLIPSIS, sizeof ELLIPSIS);
        width = measure(text, style.size, style.bold);
    }
    return width;
}

void canvas_text(struct canvas *canvas, double x, double y, const char *text, struct text_style style)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    char shown[1024];

    make_printable(text, shown, sizeof shown - sizeof ELLIPSIS);
    double width = cut_to_fit(shown, style), drop = 0.36 * style.size;
    if (!*shown)
        return;
    if (canvas->pen) {
        cairo_save(canvas->pen);
        set_font(canvas->pen, style.size, style.bold);
        set_color(canvas->pen, style.color);
        cairo_translate(canvas->pen, x, y);
        cairo_rotate(canvas->pen, style.upward ? -M_PI / 2 : 0);
        cairo_move_to(canvas->pen, -width * style.align / 2, drop);
        cairo_show_text(canvas->pen, shown);
        cairo_new_path(canvas->pen);
        cairo_restore(canvas->pen);
        return;
    }
    fprintf(canvas->out, "<text x=\"%.1f\" y=\"%.1f\" font-size=\"%g\" fill=\"#%06x\" text-anchor=\"%s\"%s",
            x, y + drop, style.size, style.color, anchors[style.align],
            style.bold ? " font-weight=\"bold\"" : "");
    if (style.upward)
        fprintf(canvas->out, " transform=\"rotate(-90 %.1f %.1f)\"", x, y);
    fputc('>', canvas->out);
    for (const char *at = shown; *at; at++)
        fprintf(canvas->out, strchr("<>&", *at) ? "&#%d;" : "%c", *at);
    fputs("</text>\n", canvas->out);
}

double nice_step(double least)
{
    double power = pow(10, floor(log10(least)));

    return power * (power >= least ? 1 : 2 * power >= least ? 2 : 5 * power >= least ? 5 : 10);
}
