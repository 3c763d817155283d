#pragma once

#include <stdio.h>

/*
 * A stream that writes what it is given to out as base64, with divider before each 60,000 letters. Closing it
 * pads the end, and leaves out open.
 */
FILE *base64_open(FILE *out, const char *divider);
