#include "input/merged_files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/result_file.h"
#include "sink/summary.h"
#include "store/reader.h"
#include "store/writer.h"

static bool make_folder(const char *folder)
{
    char *path = alloc_string(folder);

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    free(path);
    if (mkdir(folder, 0777) == 0 || errno == EEXIST)
        return true;
    log_error("cannot make the folder %s: %s; give another with -o", folder, strerror(errno));
    return false;
}

static struct output *output_of(const struct result_file *file)
{
    return output_to_fd(dup(fileno(file->stream)));
}

static bool close_sink(struct sink *sink, const char *path)
{
    int err = sink->close(sink);

    if (err)
        log_error("cannot write %s: %s; give another folder with -o", path, strerror(-err));
    return !err;
}

static bool copy_events(struct input *input, struct merged_files *files, const struct result_file *recording,
                        const struct result_file *summary)
{
    struct sink *writer = writer_open(input_job(input), output_of(recording));
    struct sink *tally = summary_open(input_job(input), output_of(summary));

    input_rewind(input);
    for (const struct mpitrace_event *event; (event = input_next(input)); files->event_count++) {
        writer->event(writer, event);
        tally->event(tally, event);
    }
    bool written = close_sink(writer, files->recording);
    return close_sink(tally, files->summary) && written;
}

bool merged_files_write(struct input *input, const char *folder, struct merged_files *files)
{
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *name = summary_file_name(input_job(input));
    struct result_file recording, summary;

    *files = (struct merged_files){alloc_printf("%s%smerged" RECORDING_SUFFIX, folder, slash),
                                   alloc_printf("%s%s%s", folder, slash, name), 0};
    free(name);
    if (input_job(input)->flags & JOB_FROM_TEXT && input_reads(input, files->summary)) {
        log_error("%s is an input, and would be replaced; give another folder with -o", files->summary);
        return false;
    }
    if (!make_folder(folder) || !result_file_open(&recording, files->recording))
        return false;
    if (!result_file_open(&summary, files->summary))
        return result_file_close(&recording, false);
    bool written = copy_events(input, files, &recording, &summary);
    return result_file_close(&summary, result_file_close(&recording, written));
}

void merged_files_free(struct merged_files *files)
{
    free(files->recording);
    free(files->summary);
}
