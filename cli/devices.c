#include "cli/devices.h"

#include <stdio.h>
#include <stdlib.h>

static bool name_device(afz_gpu_name name, long number, afz_error *error) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    snprintf(name, sizeof(afz_gpu_name), "%ld", number);
    if (!visible) return true;
    const char *at = visible;
    for (long i = 0; i <= number && *at; i++) {
        at += i ? strcspn(at, ",") : 0;
        at += strspn(at, ", ");
    }
    snprintf(name, sizeof(afz_gpu_name), "%.*s", (int)strcspn(at, ", "), at);
    return *at ||
           afz_fail(
               error,
               "--devices counts from 0 within CUDA_VISIBLE_DEVICES='%s', which has no GPU %ld",
               visible, number);
}

bool afz_devices_read(afz_devices *devices, const char *list, afz_error *error) {
    const char *at = list;
    do {
        char *end = NULL;
        const long number = strtol(at, &end, 10);
        const char *next = end + strspn(end, " ");
        if (end == at || number < 0 || (*next && *next != ','))
            return afz_fail(error, "--devices takes GPUs' numbers, as in 0,1,2, not '%s'", list);
        if (devices->count == AFZ_MAX_DEVICES)
            return afz_fail(error, "--devices takes at most %d GPUs", AFZ_MAX_DEVICES);
        char *name = devices->names[devices->count];
        if (!name_device(name, number, error)) return false;
        for (int i = 0; i < devices->count; i++)
            if (strcmp(devices->names[i], name) == 0)
                return afz_fail(error, "--devices names GPU %ld twice; each gets one worker",
                                number);
        devices->count++;
        at = next;
    } while (*at++);
    return true;
}

bool afz_devices_find(afz_machine *machine, const afz_devices *devices, double timeout,
                      afz_error *error) {
    afz_worker_options options = {.compile_timeout = timeout};
    if (!devices->count) return afz_worker_find_gpu(machine, &options, error);
    afz_machine all = {0};
    for (int i = 0; i < devices->count; i++) {
        afz_machine one;
        memcpy(options.runner.gpu, devices->names[i], sizeof options.runner.gpu);
        if (!afz_worker_find_gpu(&one, &options, error))
            return afz_fail(error, "GPU %s of --devices: %s", devices->names[i], error->text);
        if (i == 0) all = one;
        if (strcmp(one.gpu, all.gpu) != 0)
            return afz_fail(error, "--devices has both %s and %s; give each model a run of its own",
                            all.gpu, one.gpu);
        all.memory = fmin(all.memory, one.memory);
    }
    *machine = all;
    return true;
}
