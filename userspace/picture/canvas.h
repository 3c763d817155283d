/* Draws on a PNG or an SVG. SVG is written here and not by cairo, so that its text stays text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum picture_format {
    PICTURE_UNKNOWN,
    PICTURE_PNG,
    PICTURE_SVG
};

struct box {
    double x, y, width, height;
};

struct point {
    double x, y;
};

struct text_style {
    double size;
    uint32_t color;
    enum {
        ALIGN_LEFT,
        ALIGN_CENTER,
        ALIGN_RIGHT
    } align;
    bool bold;
    bool upward;
    double most_width; /* longer text is cut; 0 for no limit */
};

/* Pixels of a PNG to one unit, so that it stays sharp on a slide. */
#define CANVAS_DENSITY 2
/* A colour with this much of 255 let through. */
#define SEE_THROUGH(color, amount) ((uint32_t)(color) | (uint32_t)(amount) << 24)

struct canvas;

/* By the end of the name. */
enum picture_format picture_format_of(const char *path);

struct canvas *canvas_open(FILE *out, enum picture_format format, int width, int height);
/* Frees the canvas. False, after printing why, if the picture could not be made. */
bool canvas_close(struct canvas *canvas);

void canvas_box(struct canvas *canvas, struct box box, uint32_t color);
void canvas_hatch(struct canvas *canvas, struct box box, uint32_t color);
void canvas_line(struct canvas *canvas, struct point from, struct point to, double width, uint32_t color);
void canvas_triangle(struct canvas *canvas, const struct point corners[3], uint32_t color);
/* Stretches columns by rows colours over the box, without blurring them. It overwrites them. */
void canvas_pixels(struct canvas *canvas, struct box box, uint32_t *pixels, int columns, int rows);
/* y is the middle of the line. Takes users' text as it is. */
void canvas_text(struct canvas *canvas, double x, double y, const char *text, struct text_style style);
double canvas_text_width(const char *text, double size, bool bold);

/* The smallest of 1, 2 and 5 times a power of ten that reaches least. */
double nice_step(double least);
