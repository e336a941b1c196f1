// Preloaded, this makes the working folder's filesystem hang while the file $MOUNT_HANGS exists.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int statvfs64(const char *path, void *figures) {
    while (!strstr(path, "/dev/shm") && access(getenv("MOUNT_HANGS"), F_OK) == 0) usleep(10000);
    int (*real)(const char *, void *) = dlsym(RTLD_NEXT, "statvfs64");
    return real(path, figures);
}
