#include "report/words.h"

struct units_text words_share(double part, double whole)
{
    double percent = whole > 0 ? 100 * part / whole : 0;
    struct units_text out;

    if (percent > 0 && percent < 0.05)
        snprintf(out.text, sizeof out.text, "under 0.1%%");
    else if (percent >= 99.95 && percent < 100)
        snprintf(out.text, sizeof out.text, "over 99.9%%");
    else
        snprintf(out.text, sizeof out.text, "%.*f%%",
                 (percent > 0 && percent < 1) || (percent > 99 && percent < 100), percent);
    return out;
}

struct name_text words_count(uint64_t count, const char *noun)
{
    struct name_text out;

    snprintf(out.text, sizeof out.text, "%s %s%s", COUNT(count), noun, count == 1 ? "" : "s");
    return out;
}

struct name_text words_call(const struct job *job, uint16_t function, uint32_t site)
{
    struct name_text out;

    snprintf(out.text, sizeof out.text, "%s%s%.400s", function_get(function)->name, site ? ", " : "",
             site ? name_of_line(job, site).text : "");
    return out;
}

struct units_text words_bin(unsigned bin)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    struct units_text out = {"0 B"};

    if (bin)
        snprintf(out.text, sizeof out.text, "%u %s", 1U << (bin - 1) % 10, units[(bin - 1) / 10 % 4]);
    return out;
}

const char *words_misuse(enum misuse_kind kind, bool json)
{
    static const char *const names[][2] = {
        [MISUSE_REQUEST] = {"request never completed", "request_never_completed"},
        [MISUSE_MESSAGE] = {"message never received", "message_never_received"},
        [MISUSE_COMM] = {"communicator never freed", "communicator_never_freed"},
    };

    return names[kind][json];
}
