#include "remote/hosts.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t\r\v\f"
#define LONGEST_NAME 255
#define MOST_DIGITS 9

/* One call's work. Repeats count too, so that no short text takes long. */
struct reading {
    struct hosts *hosts;
    const char *user;
    size_t expanded;
};

const char *hosts_machine(const char *name)
{
    const char *at = strrchr(name, '@');

    return at ? at + 1 : name;
}

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, DIGITS)];
}

static bool is_name(const char *name)
{
    const char *machine = hosts_machine(name);

    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-:@", *at))
            return false;
    /* ssh would take a bare number for an address. */
    return !strchr("-.@", *name) && !strchr("-.", *machine) && !is_number(machine);
}

static uint64_t key_of(const char *name)
{
    uint64_t key = 0;

    for (const char *at = hosts_machine(name); *at; at++)
        key = map_mix(key, (uint64_t)tolower((unsigned char)*at));
    return key;
}

static char *add_name(struct reading *reading, const char *name)
{
    struct hosts *hosts = reading->hosts;
    char *whole =
        reading->user ? alloc_printf("%s@%s", reading->user, hosts_machine(name)) : alloc_string(name);
    char *error = NULL;

    if (!is_name(whole))
        error = alloc_printf("'%s' is not a host name", whole);
    else if (++reading->expanded > 64UL * HOSTS_LIMIT || hosts->names.count >= HOSTS_LIMIT)
        error = alloc_printf("there are more than %d hosts", HOSTS_LIMIT);
    if (error || map_get(&hosts->index, key_of(whole))) {
        free(whole);
        return error;
    }
    map_put(&hosts->index, key_of(whole), 1);
    *VEC_PUSH(hosts->names) = whole;
    return NULL;
}

static bool read_number(const char **at, long *value)
{
    size_t digits = strspn(*at, DIGITS);

    *value = strtol(*at, NULL, 10);
    *at += digits;
    return digits && digits <= MOST_DIGITS;
}

static char *expand(struct reading *reading, const char *pattern) // NOLINT(misc-no-recursion)
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    char *error = NULL;

    if (!open)
        return add_name(reading, pattern);
    for (const char *at = open; !error && at != close;) {
        int width = (int)strspn(++at, DIGITS);
        long first, last;
        bool good = read_number(&at, &first);
        last = first;
        if (good && *at == '-') {
            at++;
            good = read_number(&at, &last);
        }
        if (!good || !close || last < first || (*at != ',' && at != close))
            return alloc_printf("'%s' is not a range such as node[01-16,20]", pattern);
        for (long number = first; !error && number <= last; number++) {
            char *name =
                alloc_printf("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number, close + 1);
            error = expand(reading, name);
            free(name);
        }
    }
    return error;
}

/* With more than one colon it is an IPv6 address, and has no count of slots. */
static char *add_item(struct reading *reading, char *item)
{
    char *colon = strchr(item, ':');

    if (strlen(item) > LONGEST_NAME * 256UL || strcspn(item, "[") > LONGEST_NAME)
        return alloc_printf("'%.40s...' is too long for a host name", item);
    size_t ranges = 0;
    for (const char *at = item; *at; at++)
        ranges += *at == '[';
    if (ranges > 8)
        return alloc_printf("'%.40s...' has too many ranges", item);
    if (colon && colon == strrchr(item, ':')) {
        if (!is_number(colon + 1) && strcmp(colon, ":*") != 0)
            return alloc_printf("'%s' is not a host name, nor one with a count such as node1:4", item);
        *colon = '\0';
    }
    return expand(reading, item);
}

static char *add_items(struct reading *reading, char *list)
{
    char *error = NULL;

    while (!error && *(list += strspn(list, ",\n" BLANKS))) {
        char *item = list;
        for (bool inside = false; *list && (inside || !strchr(",\n" BLANKS, *list)); list++)
            inside = *list == '[' || (inside && *list != ']');
        if (*list)
            *list++ = '\0';
        error = add_item(reading, item);
    }
    return error;
}

char *hosts_add_list(struct hosts *hosts, const char *list)
{
    struct reading reading = {.hosts = hosts};
    char *copy = alloc_string(list), *error = add_items(&reading, copy);

    free(copy);
    return error ?: reading.expanded ? NULL : alloc_string("it names no host");
}

/* Makes "slots = 4", "node1 : 4" and "a, b" one word each. */
static void close_gaps(char *line)
{
    char *to = line;

    for (const char *from = line; *from; from++) {
        size_t blanks = strspn(from, BLANKS);
        if (blanks && (strchr("=:,", from[blanks]) || (to > line && strchr("=:,", to[-1]))))
            from += blanks - 1;
        else
            *to++ = *from;
    }
    *to = '\0';
}

static char *add_line(struct reading *taken, struct reading *left_out, char *line)
{
    char *rest = NULL;

    line[strcspn(line, "#")] = '\0';
    if (strstr(line, "//"))
        *strstr(line, "//") = '\0';
    close_gaps(line);
    char *list = strtok_r(line, BLANKS, &rest), *word = list ? strtok_r(NULL, BLANKS, &rest) : NULL;
    if (!list)
        return NULL;
    if (word && !strcmp(list, "rank") && isdigit((unsigned char)*word) && strchr(word, '=')) {
        list = strchr(word, '=') + 1;
        word = strtok_r(NULL, BLANKS, &rest);
    }
    taken->user = NULL;
    /* A count ends what matters, as in Grid Engine's "node1 4 all.q@node1 UNDEFINED". */
    for (; word && !is_number(word); word = strtok_r(NULL, BLANKS, &rest)) {
        if (!strchr(word, '='))
            return alloc_printf("'%.100s' is not a setting such as slots=4; write one host on each line",
                                word);
        if (!strncmp(word, "user=", 5) || !strncmp(word, "username=", 9))
            taken->user = strchr(word, '=') + 1;
    }
    return *list == '^' ? add_items(left_out, list + 1) : add_items(taken, list);
}

char *hosts_add_file(struct hosts *hosts, const char *text, size_t bytes)
{
    struct hosts listed = {0}, excluded = {0};
    struct reading taken = {.hosts = &listed}, left_out = {.hosts = &excluded}, kept = {.hosts = hosts};
    char *error = NULL;

    if (memchr(text, '\0', bytes))
        return alloc_string("it is not plain text; if it is UTF-16, save it as UTF-8");
    char *copy = alloc_printf("%.*s", (int)bytes, text);
    char *rest = copy + (strncmp(copy, "\xef\xbb\xbf", 3) ? 0 : 3);
    const char *line_end = strchr(copy, '\n') ? "\n" : "\r";
    for (int number = 1; !error && rest; number++) {
        char *fault = add_line(&taken, &left_out, strsep(&rest, line_end));
        error = fault ? alloc_printf("line %d: %s", number, fault) : NULL;
        free(fault);
    }
    VEC_EACH (name, listed.names)
        if (!error && !map_get(&excluded.index, key_of(*name)))
            error = add_name(&kept, *name);
    free(copy);
    hosts_free(&listed);
    hosts_free(&excluded);
    return error ?: kept.expanded ? NULL : alloc_string("it names no host");
}

void hosts_free(struct hosts *hosts)
{
    VEC_EACH (name, hosts->names)
        free(*name);
    VEC_FREE(hosts->names);
    map_free(&hosts->index);
}
