/* A stand-in for libnvidia-ml.so.1. Each call reads the machine afresh from the folder $FAKE_NVML:
 *
 *   gpus         a line per GPU: GIB MIG-SLICES MODEL
 *   init         if present, the error code with which the driver fails to start
 *   N.error      if present, the error code of every question about GPU N
 *   N.pids       a line for each process that computes on GPU N: PID [MIB [UTILIZATION]]; -1 MiB is unknown
 *   N.util       if present, the utilization of GPU N in percent
 *   N.used       if present, the MiB in use on GPU N
 *   N.uuid       if present, the bytes that GPU N gives for its UUID
 *   entry-size   if present, the bytes in a process entry, and not 24
 *   error-text   if present, the bytes that describe any error
 *   calls        if present, gains a byte whenever processes are listed
 *
 * GPU N has the UUID GPU-fakeN, and its slice S has MIG-fakeN-S. -DPROCESS_QUERY=NAME builds a driver
 * that has only an older query for processes.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef PROCESS_QUERY
#define PROCESS_QUERY nvmlDeviceGetComputeRunningProcesses_v3
#endif

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { MAX_SLICES = 7, HANDLES_PER_GPU = MAX_SLICES + 1 };

typedef uintptr_t handle;
struct memory { unsigned long long total, free, used; };
struct process { unsigned pid; unsigned long long used; unsigned gpu_instance, compute_instance; unsigned long long protected; };
struct sample { unsigned pid; unsigned long long time; unsigned sm, memory, encoder, decoder; };
struct gpu { unsigned gib, slices; char model[64]; };

static handle handle_of(unsigned gpu, int slice) { return (gpu + 1) * HANDLES_PER_GPU + slice + 1; }
static unsigned gpu_of(handle device) { return device / HANDLES_PER_GPU - 1; }
static int slice_of(handle device) { return (int)(device % HANDLES_PER_GPU) - 1; }

static FILE *open_file(const char *format, unsigned gpu, const char *mode)
{
    char name[64], path[4096];
    snprintf(name, sizeof name, format, gpu);
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_NVML"), name);
    return access(path, F_OK) == 0 ? fopen(path, mode) : NULL;
}

static int number_in(const char *format, unsigned gpu)
{
    int code = SUCCESS;
    FILE *file = open_file(format, gpu, "r");
    if (file) {
        if (fscanf(file, "%d", &code) != 1)
            code = SUCCESS;
        fclose(file);
    }
    return code;
}

static int read_text(const char *format, unsigned gpu, char *text, unsigned size)
{
    FILE *file = open_file(format, gpu, "r");
    if (!file)
        return 0;
    text[fread(text, 1, size - 1, file)] = 0;
    fclose(file);
    return 1;
}

static int is_listed(unsigned index, struct gpu *gpu)
{
    unsigned lines = 0;
    FILE *file = open_file("gpus", 0, "r");
    if (!file)
        return 0;
    while (lines <= index && fscanf(file, "%u %u %63[^\n]", &gpu->gib, &gpu->slices, gpu->model) == 3)
        lines++;
    fclose(file);
    return lines > index;
}

static int look_up(handle device, struct gpu *gpu)
{
    return is_listed(gpu_of(device), gpu) ? number_in("%u.error", gpu_of(device)) : INVALID_ARGUMENT;
}

int nvmlInitWithFlags(unsigned flags) { (void)flags; return number_in("init", 0); }
int nvmlShutdown(void) { return SUCCESS; }

const char *nvmlErrorString(int code)
{
    static char text[64];
    (void)code;
    return read_text("error-text", 0, text, sizeof text) ? text : "Stand-in error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    struct gpu gpu;
    for (*count = 0; is_listed(*count, &gpu); ++*count)
        continue;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device)
{
    struct gpu gpu;
    *device = handle_of(index, -1);
    return look_up(*device, &gpu);
}

int nvmlDeviceGetUUID(handle device, char *uuid, unsigned size)
{
    if (read_text("%u.uuid", gpu_of(device), uuid, size))
        return SUCCESS;
    if (slice_of(device) < 0)
        snprintf(uuid, size, "GPU-fake%u", gpu_of(device));
    else
        snprintf(uuid, size, "MIG-fake%u-%d", gpu_of(device), slice_of(device));
    return SUCCESS;
}

int nvmlDeviceGetName(handle device, char *name, unsigned size)
{
    struct gpu gpu;
    int error = look_up(device, &gpu);
    if (!error)
        snprintf(name, size, "%s%s", gpu.model, slice_of(device) < 0 ? "" : " MIG");
    return error;
}

int nvmlDeviceGetMemoryInfo(handle device, struct memory *memory)
{
    struct gpu gpu;
    int error = look_up(device, &gpu);
    if (error)
        return error;
    memory->total = ((unsigned long long)gpu.gib << 30) / (slice_of(device) < 0 ? 1 : gpu.slices);
    memory->used = (unsigned long long)number_in("%u.used", gpu_of(device)) << 20;
    memory->free = memory->total - memory->used;
    return SUCCESS;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending)
{
    struct gpu gpu;
    int error = look_up(device, &gpu);
    if (error)
        return error;
    *current = *pending = 1;
    return gpu.slices ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count)
{
    (void)device;
    *count = MAX_SLICES;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *slice)
{
    struct gpu gpu;
    int error = look_up(device, &gpu);
    *slice = handle_of(gpu_of(device), index);
    return error ? error : index < gpu.slices ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(handle device, unsigned *rates)
{
    struct gpu gpu;
    int error = look_up(device, &gpu);
    FILE *file = open_file("%u.util", gpu_of(device), "r");
    if (file)
        fclose(file);
    rates[0] = rates[1] = number_in("%u.util", gpu_of(device));
    return error ? error : file ? SUCCESS : NOT_SUPPORTED;
}

static int next_process(FILE *file, struct process *process, unsigned *utilization)
{
    char line[64];
    long long mib = 300;
    *utilization = 0;
    if (!fgets(line, sizeof line, file) || sscanf(line, "%u %lld %u", &process->pid, &mib, utilization) < 1)
        return 0;
    process->used = mib < 0 ? -1ULL : (unsigned long long)mib << 20;
    return 1;
}

/* Like the driver, this lists only the busy processes, and is first called to count them. */
int nvmlDeviceGetProcessUtilization(handle device, struct sample *samples, unsigned *count, unsigned long long since)
{
    unsigned room = samples ? *count : 0, utilization;
    struct process process;
    FILE *file = open_file("%u.pids", gpu_of(device), "r");
    *count = 0;
    while (file && next_process(file, &process, &utilization))
        if (utilization && ++*count <= room)
            samples[*count - 1] = (struct sample){ .pid = process.pid, .time = since + 1, .sm = utilization };
    if (file)
        fclose(file);
    return !*count ? NOT_FOUND : *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int PROCESS_QUERY(handle device, unsigned *count, char *entries)
{
    struct gpu gpu;
    unsigned room = *count, size = number_in("entry-size", 0) ?: 24, utilization;
    struct process process = { .gpu_instance = -1, .compute_instance = -1 };
    FILE *file;
    int error = look_up(device, &gpu);
    if (error)
        return error;
    if ((file = open_file("calls", 0, "a"))) {
        fputc('.', file);
        fclose(file);
    }
    *count = 0;
    if ((file = open_file("%u.pids", gpu_of(device), "r"))) {
        for (; next_process(file, &process, &utilization); ++*count)
            if (*count < room)
                memcpy(entries + *count * size, &process, size);
        fclose(file);
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}
