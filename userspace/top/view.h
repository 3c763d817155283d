/* Shows frames: on a screen with keys, as a block of text each, or as a line of JSON each. */
#pragma once

#include "top/table.h"

enum view_kind {
    VIEW_SCREEN,
    VIEW_TEXT,
    VIEW_JSON,
};

/* Set kind and order, and zero the rest. */
struct top_view {
    enum view_kind kind;
    const struct top_order *order;
    bool reversed, paused, helping;
    json_t *frame;
    long first_line;
    struct screen *terminal; /* ncurses's SCREEN */
    int saved_errors, errors;
};

/* Takes the frame. False when the output has gone. */
bool top_view_show(struct top_view *view, json_t *frame);
/* Reads keys; call it several times a second. False when the user quits. */
bool top_view_poll(struct top_view *view);
void top_view_close(struct top_view *view);
