/* A libnvidia-ml.so.1 whose answers are files: $FAKE_NVML/<device>/<question>, written by fake_gpus.py.
 * A file that holds "!N" is NVML's error N, and a missing one is "not supported". A handle is a device's number + 1. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, FUNCTION_NOT_FOUND = 13, SYSTEM = 0 };
typedef uintptr_t device;
typedef unsigned long long u64;
typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } process;

static int text(device d, const char *question, char *answer, unsigned size) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld/%s", getenv("FAKE_NVML"), (long)d - 1, question);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    answer[fread(answer, 1, size - 1, file)] = 0;
    fclose(file);
    return answer[0] == '!' ? atoi(answer + 1) : 0;
}

#define SCAN(d, question, ...) do { \
    char answer[256]; \
    int error = text(d, question, answer, sizeof answer); \
    if (!error) sscanf(answer, __VA_ARGS__); \
    return error; \
} while (0)

static int number(device d, const char *question, long key, unsigned *value) {
    char name[64];
    snprintf(name, sizeof name, "%s%ld", question, key);
    SCAN(d, name, "%u", value);
}

int nvmlInitWithFlags(unsigned flags) {
    char seconds[16];
    int error = text(SYSTEM, "init", seconds, sizeof seconds);
    if (!error) sleep(atoi(seconds));
    return error;
}
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(SYSTEM, "driver", out, size); }
int nvmlDeviceGetCount_v2(unsigned *count) { SCAN(SYSTEM, "count", "%u", count); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *d) { char unused[16]; return text(*d = index + 1, "handle", unused, sizeof unused); }
int nvmlDeviceGetName(device d, char *out, unsigned size) { return text(d, "name", out, size); }
int nvmlDeviceGetUUID(device d, char *out, unsigned size) { return text(d, "uuid", out, size); }
int nvmlDeviceGetVbiosVersion(device d, char *out, unsigned size) { return text(d, "vbios", out, size); }
int nvmlDeviceGetMemoryInfo(device d, u64 *total) { SCAN(d, "memory", "%llu", total); }
int nvmlDeviceGetCudaComputeCapability(device d, int *major, int *minor) { SCAN(d, "cc", "%d.%d", major, minor); }
int nvmlDeviceGetCpuAffinity(device d, unsigned words, u64 *masks) { SCAN(d, "affinity", "%llu", masks); }
int nvmlDeviceGetPciInfo_v3(device d, unsigned *fields) { SCAN(d, "pci", "%x:%x:%x", fields + 4, fields + 5, fields + 6); }
int nvmlDeviceGetComputeMode(device d, unsigned *mode) { SCAN(d, "compute_mode", "%u", mode); }
int nvmlDeviceGetMigMode(device d, unsigned *now, unsigned *pending) { SCAN(d, "mig", "%u", now); }
int nvmlDeviceGetMaxMigDeviceCount(device d, unsigned *count) { *count = 7; return 0; }

int nvmlDeviceGetMigDeviceHandleByIndex(device d, unsigned slot, device *instance) {
    unsigned index;
    if (number(d, "slot", slot, &index)) return NOT_FOUND;
    *instance = index + 1;
    return 0;
}
int nvmlDeviceGetTotalEccErrors(device d, unsigned type, unsigned counter, u64 *count) {
    SCAN(d, type == 1 && counter == 0 ? "uncorrected_volatile" : "other_ecc", "%llu", count);
}
int nvmlDeviceGetRemappedRows(device d, unsigned *fixed, unsigned *unfixed, unsigned *pending, unsigned *failed) {
    SCAN(d, "rows", "%u %u %u %u", fixed, unfixed, pending, failed);
}
int nvmlDeviceGetP2PStatus(device a, device b, unsigned capability, unsigned *status) {
    if (capability != 2 || number(a, "nvlink", b - 1, status)) *status = 5;
    return 0;
}
int nvmlDeviceGetTopologyCommonAncestor(device a, device b, unsigned *level) { return number(a, "pcie", b - 1, level); }

int nvmlDeviceGetComputeRunningProcesses_v2(device d, unsigned *count, process *found) {
    char pid[32];
    int error = text(d, "process", pid, sizeof pid);
    *count = !error && pid[0];
    if (!*count) return error;
    if (!found) return INSUFFICIENT_SIZE;
    found->pid = atoi(pid);
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(device d, unsigned *count, process *found) {
    char unused[16];
    if (!text(SYSTEM, "before_v3", unused, sizeof unused)) return FUNCTION_NOT_FOUND;
    return nvmlDeviceGetComputeRunningProcesses_v2(d, count, found);
}
