/* The timeline as one picture. */
#pragma once

#include "picture/canvas.h"
#include "picture/timeline.h"

enum layer_choice {
    LAYER_AUTOMATIC,
    LAYER_SHOWN,
    LAYER_HIDDEN
};

struct render_options {
    enum picture_format format;
    int width;
    const char *title; /* NULL for the program's name */
    enum layer_choice layers[TRACK_TYPES];
};

/* The timeline must have a rank. False, after printing why, if the picture could not be made. */
bool render_timeline(FILE *out, const struct timeline *timeline, const struct render_options *options);
