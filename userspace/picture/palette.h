/* The colours of all pictures, as 0xRRGGBB. They stay apart for colour-blind readers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COLOR_INK 0x1f2933
#define COLOR_SOFT 0x5f6b7a
#define COLOR_RULE 0xdde2e8
#define COLOR_APPLICATION 0xeceff3
#define COLOR_PAPER 0xffffff

/* What a span is. Those of calls come first, in the order in which their shares are stacked. */
enum span_kind {
    KIND_WAITING,
    KIND_SEND,
    KIND_RECEIVE,
    KIND_COMPLETE,
    KIND_COLLECTIVE,
    KIND_RMA,
    KIND_FILE,
    KIND_OTHER,
    CALL_KINDS,
    KIND_REQUEST = CALL_KINDS,
    KIND_LOST,
    KIND_MUTED,
    KIND_PAUSED,
    KIND_LOCK,
    KIND_MARK,
    KIND_FRAME,
    KIND_ZONE,
    KIND_COUNTER,
    KINDS
};

struct kind_style {
    const char *name;
    uint32_t color;
    bool legend, hatched;
};

#define PASTELS 8

extern const struct kind_style kind_styles[KINDS];
/* For zones and samples, which carry dark text. */
extern const uint32_t palette_pastels[PASTELS];

enum span_kind palette_kind_of(unsigned function);
/* The heat map's scale, from 0 to 1. Its lightness only rises. */
uint32_t palette_ramp(double share);
/* Ink or paper, whichever can be read on this colour. */
uint32_t palette_text_on(uint32_t color);
