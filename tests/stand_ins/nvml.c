// A stand-in for libnvidia-ml.so.1, for the real pynvml binding to call.
//
// Every answer is a file under $NVML_STAND_IN, read at each call: `init`, `count`, and
// `<device>.<query>`. Boards are devices 0, 1, ...; slice s of board b is 100 * (b + 1) + s.
// A file holds the answer's words, `error <code>`, or `hang` (until it changes). With no file, the
// query is not supported. The file `xids` is a log of `<board> <xid> <instance>`, and a process
// that has NVML open has a file `client.<pid>`.
// With -DOLD_DRIVER the newer functions are left out.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE };
enum { TIMEOUT = 10, VERSION_MISMATCH = 25, TEXT = 1024 };
enum { XID_EVENT = 8, UNCORRECTED = 1, AGGREGATE = 1, RECOVERY_FIELD = 230, UNSIGNED_INT = 1 };

typedef unsigned long long u64;
typedef void *Device;
typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;
typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned version, sensor; int celsius; } Temperature;
typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } Process;
typedef struct { Device device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
typedef struct { unsigned id, scope; long long time, latency; int type, status; u64 value; } Field;
typedef struct { u64 boards; long offset; } EventSet;

static pid_t initialised_by;

static char *path_of(const char *name, char *path) {
    snprintf(path, TEXT, "%s/%s", getenv("NVML_STAND_IN"), name);
    return path;
}

static char *client_file(char *path) {
    char name[64];
    snprintf(name, sizeof name, "client.%d", getpid());
    return path_of(name, path);
}

static int read_file(const char *name, char *text) {
    char path[TEXT];
    path_of(name, path);
    for (;;) {
        FILE *file = fopen(path, "r");
        if (!file) return NOT_SUPPORTED;
        text[fread(text, 1, TEXT - 1, file)] = 0;
        fclose(file);
        if (strcmp(text, "hang")) return strncmp(text, "error ", 6) ? OK : atoi(text + 6);
        usleep(10000);
    }
}

static int ask(Device device, const char *query, char *text) {
    if (initialised_by != getpid()) return UNINITIALIZED;  // as the real one does after a fork
    char name[64];
    snprintf(name, sizeof name, "%d.%s", (int)(intptr_t)device - 1, query);
    return read_file(name, text);
}

static int open_device(unsigned number, Device *device) {
    char text[TEXT];
    *device = (Device)(intptr_t)(number + 1);
    return ask(*device, "handle", text);
}

#define ANSWER(query, ...) \
    char text[TEXT]; \
    int status = ask(device, query, text); \
    if (status == OK) sscanf(text, __VA_ARGS__); \
    return status

int nvmlInitWithFlags(unsigned flags) {
    char text[TEXT];
    int status = read_file("init", text);
    if (status != OK) return status;
    initialised_by = getpid();
    close(creat(client_file(text), 0644));
    return OK;
}

int nvmlShutdown(void) {
    char path[TEXT];
    if (initialised_by != getpid()) return UNINITIALIZED;
    initialised_by = 0;
    unlink(client_file(path));
    return OK;
}

const char *nvmlErrorString(int code) { return "Some other error"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    char text[TEXT];
    int status = initialised_by == getpid() ? read_file("count", text) : UNINITIALIZED;
    if (status == OK) *count = atoi(text);
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
    return open_device(index, device);
}

int nvmlDeviceGetMigDeviceHandleByIndex(Device board, unsigned index, Device *device) {
    return open_device(100 * (intptr_t)board + index, device) == OK ? OK : NOT_FOUND;
}

int nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned *count) { return *count = 7, OK; }
int nvmlDeviceGetMigMode(Device device, unsigned *now, unsigned *next) { ANSWER("mig", "%u", now); }
int nvmlDeviceGetGpuInstanceId(Device device, unsigned *id) { ANSWER("instance", "%u", id); }
int nvmlDeviceGetComputeInstanceId(Device device, unsigned *id) { ANSWER("instance", "%*u %u", id); }
int nvmlDeviceGetUUID(Device device, char *id, unsigned size) { ANSWER("uuid", "%95s", id); }
int nvmlDeviceGetName(Device device, char *name, unsigned size) { ANSWER("name", "%95[^\n]", name); }
int nvmlDeviceGetPowerUsage(Device device, unsigned *mw) { ANSWER("power", "%u", mw); }
int nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned *mw) { ANSWER("cap", "%u", mw); }
int nvmlDeviceGetTotalEnergyConsumption(Device device, u64 *mj) { ANSWER("energy", "%llu", mj); }

int nvmlDeviceGetUtilizationRates(Device device, Utilization *rates) {
    ANSWER("utilisation", "%u %u", &rates->gpu, &rates->memory);
}

int nvmlDeviceGetTotalEccErrors(Device device, int kind, int counter, u64 *count) {
    if (kind != UNCORRECTED || counter != AGGREGATE) return INVALID_ARGUMENT;
    ANSWER("ecc", "%llu", count);
}

int nvmlDeviceGetRemappedRows(Device device, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    ANSWER("rows", "%u %u %u %u", corrected, uncorrected, pending, failed);
}

int nvmlDeviceGetFieldValues(Device device, int count, Field *fields) {
    for (Field *each = fields; each < fields + count; each++) {
        char text[TEXT];
        each->status = each->id == RECOVERY_FIELD ? ask(device, "recovery", text) : NOT_SUPPORTED;
        if (each->status == OK) each->type = UNSIGNED_INT, each->value = atoi(text);
    }
    return OK;
}

// As with the real driver, a set gets no event from before it was made.
int nvmlEventSetCreate(EventSet **set) {
    char path[TEXT];
    struct stat log;
    *set = calloc(1, sizeof **set);
    if (!stat(path_of("xids", path), &log)) (*set)->offset = log.st_size;
    return OK;
}

int nvmlEventSetFree(EventSet *set) { return free(set), OK; }

int nvmlDeviceRegisterEvents(Device device, u64 types, EventSet *set) {
    char text[TEXT];
    int status = types == XID_EVENT ? ask(device, "events", text) : NOT_SUPPORTED;
    if (status == OK) set->boards |= 1ULL << ((intptr_t)device - 1);
    return status;
}

int nvmlEventSetWait_v2(EventSet *set, Event *event, unsigned milliseconds) {
    char path[TEXT];
    if (initialised_by != getpid()) return UNINITIALIZED;
    FILE *log = fopen(path_of("xids", path), "r");
    if (!log) return TIMEOUT;
    fseek(log, set->offset, SEEK_SET);
    int board, status = TIMEOUT;
    while (status && fscanf(log, "%d %llu %u", &board, &event->data, &event->gpu_instance) == 3) {
        set->offset = ftell(log);
        event->device = (Device)(intptr_t)(board + 1), event->type = XID_EVENT;
        if (set->boards >> board & 1) status = OK;
    }
    fclose(log);
    return status;
}

static int memory(Device device, Memory2 *m) {
    ANSWER("memory", "%llu %llu %llu %llu", &m->total, &m->reserved, &m->free, &m->used);
}

static int processes(Device device, unsigned *count, Process *list) {
    char text[TEXT];
    int status = ask(device, "processes", text), length;
    if (status != OK) return status;
    unsigned room = *count;
    Process each = {0};
    *count = 0;
    for (char *at = text; sscanf(at, "%u %llu%n", &each.pid, &each.bytes, &length) == 2; at += length)
        if (++*count <= room) list[*count - 1] = each;
    return *count > room ? INSUFFICIENT_SIZE : OK;
}

int nvmlDeviceGetMemoryInfo(Device device, Memory *out) {
    Memory2 m = {0};
    int status = memory(device, &m);
    *out = (Memory){m.total, m.free, m.used + m.reserved};
    return status;
}

#ifdef OLD_DRIVER

int nvmlDeviceGetTemperature(Device device, unsigned sensor, unsigned *celsius) {
    ANSWER("temperature", "%u", celsius);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Device device, u64 *bits) {
    ANSWER("reasons", "%llu", bits);
}

int nvmlDeviceGetComputeRunningProcesses_v2(Device device, unsigned *count, Process *list) {
    return processes(device, count, list);
}

#else

int nvmlDeviceGetMemoryInfo_v2(Device device, Memory2 *out) {
    return out->version == (sizeof *out | 2 << 24) ? memory(device, out) : VERSION_MISMATCH;
}

int nvmlDeviceGetTemperatureV(Device device, Temperature *out) {
    if (out->version != (sizeof *out | 1 << 24)) return VERSION_MISMATCH;
    ANSWER("temperature", "%d", &out->celsius);
}

int nvmlDeviceGetCurrentClocksEventReasons(Device device, u64 *bits) {
    ANSWER("reasons", "%llu", bits);
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, Process *list) {
    return processes(device, count, list);
}

#endif
