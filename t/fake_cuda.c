/* A stand-in for libcuda with two GPUs, which it numbers in the reverse order of the bus. */
#include <string.h>

int cuInit(unsigned flags) { return flags != 0; }

int cuDeviceGetCount(int *count)
{
    *count = 2;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = 1 - ordinal;
    return 0;
}

/* All zeros, but for the GPU's place on the bus in the last byte. */
int cuDeviceGetUuid(char *uuid, int device)
{
    memset(uuid, 0, 16);
    uuid[15] = (char)device;
    return 0;
}
