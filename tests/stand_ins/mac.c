// Preloaded, this gives Linux the few functions of an Apple silicon Mac that runvitals calls.
// The variables named MAC_* hold the answers.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint8_t uuid[16];
    uint64_t user_time, system_time, idle_wakeups, interrupt_wakeups, page_ins;
    uint64_t wired_size, resident_size, phys_footprint, start_time, exit_time;
} Usage;

static uint64_t setting(const char *name) { return getenv(name) ? atoll(getenv(name)) : 0; }

int sysctlbyname(const char *name, uint32_t *value, size_t *size, void *new, size_t new_size) {
    if (!strcmp(name, "hw.optional.arm64")) *value = 1;
    else if (!strcmp(name, "iogpu.wired_limit_mb")) *value = setting("MAC_WIRED_LIMIT_MB");
    else return -1;
    return *size = sizeof *value, 0;
}

int proc_pid_rusage(int pid, int flavor, Usage *usage) {
    if (flavor != 0 || !setting("MAC_FOOTPRINT")) return -1;
    *usage = (Usage){.resident_size = 1, .phys_footprint = setting("MAC_FOOTPRINT"), .start_time = 2};
    return 0;
}

uint32_t _dyld_image_count(void) { return 1 + setting("MAC_METAL_STARTED"); }

const char *_dyld_get_image_name(uint32_t image) {
    return image ? "/System/Library/Extensions/AGXMetalG15X.bundle" : "/usr/lib/libSystem.B.dylib";
}

// Metal is this very library. An object is the name of its class, and a selector its own text.
void *dlopen(const char *path, int mode) {
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(path && strstr(path, "/Metal.framework/Metal") ? NULL : path, mode);
}

const char *MTLCopyAllDevices(void) { return "array"; }
const char *sel_registerName(const char *name) { return strdup(name); }

uintptr_t objc_msgSend(const char *receiver, const char *selector) {
#define SENT(object, message) (!strcmp(receiver, object) && !strcmp(selector, message))
    if (SENT("array", "firstObject")) return setting("MAC_WORKING_SET") ? (uintptr_t)"device" : 0;
    if (SENT("device", "recommendedMaxWorkingSetSize")) return setting("MAC_WORKING_SET");
    if (SENT("device", "name")) return (uintptr_t)"string";
    if (SENT("string", "UTF8String")) return (uintptr_t)"Apple M3 Pro";
    abort();
}
