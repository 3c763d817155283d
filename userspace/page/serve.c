#include "page/serve.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <signal.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "page/browser.h"
#include "page/page.h"
#include "picture/timeline_read.h"

#define TOKEN_LETTERS 32

struct server {
    struct input *input;
    uint64_t most_calls;
    unsigned growths, growths_at_open;
    char root[TOKEN_LETTERS + 3]; /* "/TOKEN/" */
};

static volatile sig_atomic_t stopping;

static void stop(int signal)
{
    stopping = signal;
}

/* Takes as long for a near miss as for any other. */
static bool has_token(const struct server *self, const char *url)
{
    unsigned differ = strlen(url) < sizeof self->root - 1;

    if (differ)
        return false;
    for (size_t i = 0; self->root[i]; i++)
        differ |= (unsigned char)(url[i] ^ self->root[i]);
    return !differ;
}

/* Takes the body. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *type, char *body)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE);

    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* The input is read only when someone looks, so an idle server takes nothing from the job. */
static char *fresh_stamp(struct server *self)
{
    self->growths += input_refresh(self->input);
    return alloc_printf("%u %s", self->growths,
                        input_job(self->input)->flags & (JOB_COMPLETE | JOB_FROM_TEXT) ? "ended" : "growing");
}

static char *fresh_page(struct server *self)
{
    char *stamp = fresh_stamp(self), *page = NULL;

    if (self->growths != self->growths_at_open)
        input_reopen(self->input);
    self->growths_at_open = self->growths;
    struct timeline *timeline = timeline_read(self->input, self->most_calls);
    size_t bytes;
    FILE *out = open_memstream(&page, &bytes);

    if (!out)
        abort();
    page_write(out, timeline, stamp);
    fclose(out);
    timeline_free(timeline);
    free(stamp);
    return page;
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state)
{
    struct server *self = context;

    (void)version, (void)upload, (void)upload_bytes, (void)state;
    if (!has_token(self, url))
        return reply(connection, MHD_HTTP_FORBIDDEN, "text/plain",
                     alloc_string("Use the whole address that show --live printed.\n"));
    if (strcmp(method, "GET") != 0)
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "text/plain",
                     alloc_string("Only GET is served.\n"));
    url += strlen(self->root);
    if (!*url)
        return reply(connection, MHD_HTTP_OK, "text/html; charset=utf-8", fresh_page(self));
    if (strcmp(url, "stamp") == 0)
        return reply(connection, MHD_HTTP_OK, "text/plain", fresh_stamp(self));
    return reply(connection, MHD_HTTP_NOT_FOUND, "text/plain", alloc_string("There is no such page.\n"));
}

/* Other users can read a command line, so the browser gets the token from a private file. Returns its path.
 */
static char *open_privately(const char *address)
{
    char *path = alloc_printf("%s/mpitrace-XXXXXX.html", getenv("TMPDIR") ?: "/tmp");
    int fd = mkstemps(path, sizeof ".html" - 1);

    if (fd < 0) {
        free(path);
        return NULL;
    }
    dprintf(fd, "<!DOCTYPE html>\n<meta http-equiv=\"refresh\" content=\"0; url=%s\">\n", address);
    close(fd);
    browser_open(path);
    return path;
}

bool serve_page(struct input *input, const struct serve_options *options)
{
    struct server self = {.input = input, .most_calls = options->most_calls};
    struct sockaddr_in loopback = {AF_INET, htons(options->port), {htonl(INADDR_LOOPBACK)}, {0}};
    unsigned long long secret[2];

    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        log_error("cannot make a token: %s", strerror(errno));
        return false;
    }
    snprintf(self.root, sizeof self.root, "/%016llx%016llx/", secret[0], secret[1]);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_AUTO, options->port, NULL, NULL, answer, &self, MHD_OPTION_SOCK_ADDR,
                         &loopback, MHD_OPTION_CONNECTION_TIMEOUT, 600u, MHD_OPTION_END);
    if (!daemon) {
        log_error("cannot listen on port %u: %s; choose another with --port", options->port, strerror(errno));
        return false;
    }
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    signal(SIGHUP, stop);
    signal(SIGPIPE, SIG_IGN);
    unsigned port = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    char *address = alloc_printf("http://127.0.0.1:%u%s", port, self.root);

    puts(address);
    fflush(stdout);
    log_info("serving until Ctrl-C; from another machine, first run ssh -L %u:127.0.0.1:%u to this one", port,
             port);
    char *redirect = options->open_browser ? open_privately(address) : NULL;

    while (!stopping)
        MHD_run_wait(daemon, 200);
    MHD_stop_daemon(daemon);
    if (redirect)
        unlink(redirect);
    free(redirect);
    free(address);
    return true;
}
