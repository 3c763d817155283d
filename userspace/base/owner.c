#include "base/owner.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/stall.h"
#include "base/units.h"

void owner_of_self(struct owner *owner)
{
    *owner = (struct owner){.uid = getuid(), .gid = getgid()};
    int count = getgroups(OWNER_MAX_GROUPS, owner->groups);
    owner->group_count = count > 0 ? (size_t)count : 0;
}

bool owner_of_caller(struct owner *owner)
{
    const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
    int64_t uid, gid;

    owner_of_self(owner);
    if (owner->uid != 0 || !uid_text || !gid_text ||
        !units_parse_integer(uid_text, 1, UINT32_MAX - 1, &uid) ||
        !units_parse_integer(gid_text, 0, UINT32_MAX - 1, &gid))
        return false;
    *owner = (struct owner){.uid = (uid_t)uid, .gid = (gid_t)gid};
    const struct passwd *user = getpwuid(owner->uid);
    int count = OWNER_MAX_GROUPS;
    if (user) {
        getgrouplist(user->pw_name, owner->gid, owner->groups, &count);
        owner->group_count = count < OWNER_MAX_GROUPS ? (size_t)count : OWNER_MAX_GROUPS;
    }
    return true;
}

/* Capabilities belong to a thread. */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {{0}};

    return syscall(SYS_capset, &header, none) ? -errno : 0;
}

/* Without the right to change groups we can only stay who we are. glibc's call would change all threads. */
static int take_groups(const struct owner *owner)
{
    if (syscall(SYS_setgroups, owner->group_count, owner->groups) == 0)
        return 0;
    return errno == EPERM && owner->uid == geteuid() ? 0 : -errno;
}

int owner_become(const struct owner *owner, bool powerless)
{
    int err = take_groups(owner);

    if (err)
        return err;
    if (setresgid(owner->gid, owner->gid, owner->gid) || setresuid(owner->uid, owner->uid, owner->uid))
        return -errno;
    /* With no_new_privs, exec grants nothing that is not held already: not even to uid 0. */
    if (powerless && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return -errno;
    return powerless || owner->uid != 0 ? drop_capabilities() : 0;
}

struct errand {
    const struct owner *owner;
    int (*work)(void *context);
    void *context;
    int root; /* -1 for ours */
    int result;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    const struct owner *owner = errand->owner;

    if (errand->root >= 0 && (unshare(CLONE_FS) || fchdir(errand->root) || chroot("."))) {
        errand->result = -errno;
        return NULL;
    }
    /* Only the file system ids change: a thread with the user's real id could be signalled by that user. */
    errand->result = take_groups(owner);
    setfsgid(owner->gid);
    setfsuid(owner->uid);
    if ((uid_t)setfsuid((uid_t)-1) != owner->uid || (gid_t)setfsgid((gid_t)-1) != owner->gid)
        errand->result = -EPERM;
    if (!errand->result && (owner->uid != 0 || errand->root >= 0))
        errand->result = drop_capabilities();
    if (!errand->result)
        errand->result = errand->work(errand->context);
    return NULL;
}

int owner_run_within(const struct owner *owner, int root, int (*work)(void *context), void *context)
{
    struct errand errand = {owner, work, context, root, 0};
    pthread_t thread;
    int err = pthread_create(&thread, NULL, run_errand, &errand);

    if (err)
        return -err;
    stall_begin();
    pthread_join(thread, NULL);
    stall_end();
    return errand.result;
}

int owner_run(const struct owner *owner, int (*work)(void *context), void *context)
{
    return owner_run_within(owner, -1, work, context);
}
