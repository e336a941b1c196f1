// Preloaded, this moves the wall clock by as many seconds as the symbolic link $CLOCK_STEP says.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// A link can be read without a descriptor, which tests count.
static long step(void) {
    char text[32] = {0};
    return readlink(getenv("CLOCK_STEP"), text, sizeof text - 1) > 0 ? atol(text) : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += step();
    return result;
}

// Python 3.10 waits for a lock until a time of day, which the kernel judges by the true clock.
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    int (*real)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    return real(semaphore, &(struct timespec){deadline->tv_sec - step(), deadline->tv_nsec});
}
