/* Text logs and summaries, through the whole report. A form feed begins the next file. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "export/csv.h"
#include "report/diff.h"
#include "report/report.h"

#define FILES 4
#define MOST_RANKS 64

static void use(struct input *input)
{
    FILE *out = fopen("/dev/null", "we");
    struct results *results = report_analyze(input, &(struct analysis_options){.window_calls = 16});

    report_print(out, results, 0);
    diff_print(out, results, results, 0);
    json_decref(report_json(results));
    results_free(results);
    export_csv(input, (FILE *[CSV_TABLES]){out, out, out});
    fclose(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char names[FILES][32], *error;
    const char *paths[FILES];
    int fds[FILES];
    size_t count = 0;

    for (const uint8_t *end = data + size; data < end && count < FILES; count++) {
        const uint8_t *limit = memchr(data, '\f', (size_t)(end - data));
        fds[count] = memfd_create("fuzz", 0);
        io_write_all(fds[count], data, (size_t)((limit ? limit : end) - data));
        snprintf(names[count], sizeof names[count], "/proc/self/fd/%d", fds[count]);
        paths[count] = names[count];
        data = limit ? limit + 1 : end;
    }
    struct input *input = input_open(paths, count, &error);
    /* More ranks are allowed, but slow. */
    if (input && input_job(input)->ranks.count <= MOST_RANKS)
        use(input);
    free(error);
    input_close(input);
    while (count)
        close(fds[--count]);
    return 0;
}
