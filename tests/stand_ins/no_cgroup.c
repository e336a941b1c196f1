// Preloaded, this makes a process find itself on a kernel without cgroups.
#define _GNU_SOURCE
#include <errno.h>
#include <fnmatch.h>
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, int mode) {
    if (fnmatch("/proc/*/cgroup", path, 0) == 0) {
        errno = ENOENT;
        return -1;
    }
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, int mode) { return open(path, flags, mode); }
