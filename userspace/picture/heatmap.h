#pragma once

#include "picture/canvas.h"
#include "picture/matrix.h"

/* More would make cells too small to see. */
#define HEATMAP_MOST_GROUPS 256

/* The automatic scale is logarithmic where the values span more than two powers of ten. */
enum heatmap_scale {
    SCALE_AUTOMATIC,
    SCALE_LINEAR,
    SCALE_LOG
};

/* The matrix must have a group. False, after printing why, if the picture could not be made. */
bool heatmap_draw(FILE *out, enum picture_format format, const struct matrix *matrix, enum metric_id metric,
                  enum heatmap_scale scale);
