#include "page/browser.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

static const char *setting(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

bool browser_exists(void)
{
    return setting("BROWSER") || (geteuid() != 0 && (setting("DISPLAY") || setting("WAYLAND_DISPLAY")));
}

void browser_open(const char *path)
{
    char *command = alloc_string(setting("BROWSER") ?: "xdg-open"), *whole = realpath(path, NULL), *rest;
    char *words[16] = {0};
    size_t count = 0;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t pid;

    /* BROWSER is a list of commands with colons between them, in which %s stands for the page. */
    command[strcspn(command, ":")] = '\0';
    for (char *word = strtok_r(command, " ", &rest); word && count + 2 < COUNT_OF(words);
         word = strtok_r(NULL, " ", &rest))
        if (strcmp(word, "%s") != 0)
            words[count++] = word;
    words[count] = whole;
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int error = whole && count ? posix_spawnp(&pid, words[0], &files, &attributes, words, environ) : 0;
    if (error)
        log_warn("cannot start %s (%s); open the page yourself, or set BROWSER", words[0], strerror(error));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    free(whole);
    free(command);
}
