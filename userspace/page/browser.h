#pragma once

#include <stdbool.h>

/* Whether BROWSER names one, or there is a desktop and we are not root. */
bool browser_exists(void);
/* Starts it on a file, and does not wait for it. */
void browser_open(const char *path);
