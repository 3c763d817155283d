/* Serves the page of a growing input to this host alone, and only to those who know a token. */
#pragma once

#include "input/input.h"

struct serve_options {
    uint16_t port; /* 0 for any that is free */
    uint64_t most_calls;
    bool open_browser;
};

/* Prints the address, and returns on Ctrl-C or SIGTERM. False, after printing why, if it cannot listen. */
bool serve_page(struct input *input, const struct serve_options *options);
