#include "input/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/io.h"
#include "input/lines.h"
#include "store/reader.h"

#define TITLE_LINES 50

void files_warn(struct files *files, const char *format, ...)
{
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    *VEC_PUSH(files->warnings) = alloc_string(text);
}

size_t files_count(const struct files *files, enum file_kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < files->list.count; i++)
        count += files->list.at[i].kind == kind;
    return count;
}

static void file_free(struct file *file)
{
    free(file->name);
    free(file->path);
    io_close(&file->copy_fd);
}

void files_free(struct files *files)
{
    for (size_t i = 0; i < files->list.count; i++)
        file_free(&files->list.at[i]);
    for (size_t i = 0; i < files->warnings.count; i++)
        free(files->warnings.at[i]);
    VEC_FREE(files->list);
    VEC_FREE(files->warnings);
}

/* 0 for little-endian UTF-16, 1 for big-endian: where the low byte of each unit is. Otherwise -1. */
static int utf16_low_byte(const unsigned char *start, int bytes)
{
    return bytes < 2 ? -1 : !memcmp(start, "\xff\xfe", 2) ? 0 : !memcmp(start, "\xfe\xff", 2) ? 1 : -1;
}

/* Rows are ASCII, so other characters need no more than a stand-in. */
static int narrow(unsigned char *data, int bytes, int low)
{
    for (int i = 0; i + 1 < bytes; i += 2) {
        unsigned unit = data[i + low] | (unsigned)data[i + 1 - low] << 8;
        data[i / 2] = unit < 0x80 ? (unsigned char)unit : unit == 0xfeff || unit == 0xa0 ? ' ' : '?';
    }
    return bytes / 2;
}

static int copy_plain(struct file *file, gzFile from, unsigned char *data, int bytes, unsigned capacity)
{
    const char *folder = getenv("TMPDIR");
    int low = utf16_low_byte(data, bytes);

    file->copy_fd = open(folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file->copy_fd < 0)
        file->copy_fd = memfd_create("input", MFD_CLOEXEC);
    if (file->copy_fd < 0)
        return -errno;
    for (; bytes > 0; bytes = gzread(from, data, capacity)) {
        int status = io_write_all(file->copy_fd, data, (size_t)(low < 0 ? bytes : narrow(data, bytes, low)));
        if (status)
            return status;
    }
    free(file->path);
    file->path = alloc_printf("/proc/self/fd/%d", file->copy_fd);
    return 0;
}

static enum file_kind kind_of_text(const char *path)
{
    struct lines *lines = lines_open(path);
    enum file_kind kind = FILE_OTHER;
    const struct line *line;

    for (int i = 0; lines && !kind && i < TITLE_LINES && (line = lines_next(lines)); i++) {
        if (line_find(line, "MPI_TYPE") >= 0 && line_find(line, "TimeStamp") >= 0)
            kind = FILE_LOG;
        else if (line_find(line, "SHost") >= 0 && line_find(line, "TotalBytes") >= 0)
            kind = FILE_SUMMARY;
    }
    lines_close(lines);
    return kind;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcasecmp(text + strlen(text) - strlen(end), end);
}

static int classify(struct files *files, struct file *file, bool regular)
{
    unsigned char start[4096];
    gzFile from = gzopen(file->path, "rbe");
    int status = 0, code;

    if (!from)
        return -errno;
    int bytes = gzread(from, start, sizeof start);
    bool recording = bytes > 0 && reader_recognizes(start, (size_t)bytes);
    if (!regular || (recording && !gzdirect(from)) || utf16_low_byte(start, bytes) >= 0) {
        status = copy_plain(file, from, start, bytes, sizeof start);
        gzerror(from, &code);
        if (code != Z_OK)
            files_warn(files, "%s is cut or damaged; only its start was read", file->name);
    }
    gzclose(from);
    file->kind = recording ? FILE_RECORDING : kind_of_text(file->path);
    return status;
}

static char *add_file(struct files *files, const char *path, const struct stat *status, bool named)
{
    for (size_t i = 0; i < files->list.count; i++)
        if (files->list.at[i].inode == status->st_ino && files->list.at[i].device == status->st_dev)
            return NULL;

    struct file file = {FILE_OTHER, named,          alloc_string(path), alloc_string(path),
                        -1,         status->st_dev, status->st_ino};
    int error = classify(files, &file, S_ISREG(status->st_mode));
    if (!error && file.kind) {
        *VEC_PUSH(files->list) = file;
        return NULL;
    }
    file_free(&file);
    bool empty = S_ISREG(status->st_mode) && !status->st_size;
    bool ours = ends_with(path, RECORDING_SUFFIX) || strstr(basename(path), "mpi_trace");
    if (error && named)
        return alloc_printf("cannot read %s: %s", path, strerror(-error));
    if (error || (empty && (named || ours)))
        files_warn(files, "%s was left out: %s", path, error ? strerror(-error) : "it is empty");
    else if (named)
        return alloc_printf("%s is not a recording, a per-rank log or a summary. A log or summary needs its "
                            "header line, and blanks or tabs between the columns",
                            path);
    else if (ours)
        files_warn(files, "%s was left out: it does not start like a recording, a log or a summary", path);
    return NULL;
}

static int is_candidate(const struct dirent *entry)
{
    static const char *const ends[] = {RECORDING_SUFFIX, ".log", ".txt", ".tsv", ".gz"};

    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (entry->d_name[0] != '.' && ends_with(entry->d_name, ends[i]))
            return true;
    return false;
}

static void add_entry(struct files *files, const char *folder, const char *name, bool quiet)
{
    char *path = alloc_printf("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
    size_t warnings = files->warnings.count;
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        free(add_file(files, path, &status, false));
    while (quiet && files->warnings.count > warnings)
        free(files->warnings.at[--files->warnings.count]);
    free(path);
}

static char *add_folder(struct files *files, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_candidate, versionsort);
    size_t before = files->list.count;

    if (count < 0)
        return alloc_printf("cannot read the folder %s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++)
        if (ends_with(entries[i]->d_name, RECORDING_SUFFIX))
            add_entry(files, folder, entries[i]->d_name, false);
    /* Text beside a recording is not read, so it does not matter that a running tracer's is still empty. */
    bool recorded = files_count(files, FILE_RECORDING);
    for (int i = 0; i < count; i++) {
        if (!ends_with(entries[i]->d_name, RECORDING_SUFFIX))
            add_entry(files, folder, entries[i]->d_name,
                      recorded && !strstr(entries[i]->d_name, RECORDING_SUFFIX));
        free(entries[i]);
    }
    free(entries);
    if (before || files->list.count)
        return NULL;
    if (files->warnings.count)
        return alloc_printf("%s holds no trace that can be read: %s", folder, files->warnings.at[0]);
    return alloc_printf("%s holds no recording (*" RECORDING_SUFFIX "), per-rank log or summary; give the "
                        "folder that the tracer's -o named",
                        folder);
}

char *files_add(struct files *files, const char *path)
{
    struct stat status;

    if (!strcmp(path, "-"))
        path = "/dev/stdin";
    if (stat(path, &status) != 0)
        return alloc_printf("cannot read %s: %s", path, strerror(errno));
    return S_ISDIR(status.st_mode) ? add_folder(files, path) : add_file(files, path, &status, true);
}
