/* The GPUs of --devices. */
#ifndef AFZ_CLI_DEVICES_H
#define AFZ_CLI_DEVICES_H

#include "runner/turns.h"

enum { AFZ_MAX_DEVICES = 64 };

/* All zero is the one GPU that CUDA chooses. */
typedef struct afz_devices {
    int count;
    afz_gpu_name names[AFZ_MAX_DEVICES]; /* as CUDA_VISIBLE_DEVICES has them */
} afz_devices;

/* `list` has numbers as CUDA gives them, so they count within a CUDA_VISIBLE_DEVICES that is set.
 */
bool afz_devices_read(afz_devices *devices, const char *list, afz_error *error);

/* Fails unless all are there, and are one model: a run's first line names one. The memory is that
 * of the one with the least. */
bool afz_devices_find(afz_machine *machine, const afz_devices *devices, double timeout,
                      afz_error *error);

#endif
