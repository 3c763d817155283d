/* An OTF2 archive, for Vampir, ViTE and their kin. */
#pragma once

#include "input/input.h"

/*
 * Writes PATH/traces.otf2 with the files that belong to it, or PATH itself if it ends in ".otf2". It makes
 * the folder, and refuses to replace an archive. False after printing why.
 */
bool export_otf2(struct input *input, const char *path);
