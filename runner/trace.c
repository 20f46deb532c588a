#include "runner/trace.h"

static uint32_t *recording;

void afz_trace_into(uint32_t launches[AFZ_MAX_LAUNCHES]) {
    recording = launches;
}

#if defined(AFZ_HAVE_CUDA) && __has_include(<cupti.h>)
#include <cupti.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>

/* The driver's calls that may wait for the GPU, and never compile. */
#define WAITS "cu@(*Synchronize|Memcpy|MemFree|*Unload)*"

static bool is_wait[CUPTI_DRIVER_TRACE_CBID_SIZE];

/* A grid counts by its order of magnitude, or every new length would look like new code. */
static void record(const char *name, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned shared_bytes) {
    const unsigned sizes[] = {blocks_x, blocks_y, blocks_z, shared_bytes};
    uint64_t hash = afz_text_hash(name ? name : "") + threads;
    for (int i = 0; i < AFZ_COUNT(sizes); i++)
        hash =
            afz_mix(hash + (sizes[i] > 1 ? 1 + (uint64_t)(32 - __builtin_clz(sizes[i])) / 3 : 0));
    const uint32_t mark = (uint32_t)hash | 1U << 31;
    for (int i = 0; i < AFZ_MAX_LAUNCHES && recording[i] != mark; i++)
        if (!recording[i]) {
            recording[i] = mark;
            return;
        }
}

static void on_call(void *waiting_since, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *data) {
    (void)domain;
    const CUpti_CallbackData *call = data;
    const bool entered = recording && call->callbackSite == CUPTI_API_ENTER;
    if (is_wait[id]) *(_Atomic double *)waiting_since = entered ? afz_seconds() : 0;
    if (is_wait[id] || !entered) return;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx ||
        id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz) {
        const CUlaunchConfig *p = ((const cuLaunchKernelEx_params *)call->functionParams)->config;
        record(call->symbolName, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX * p->blockDimY,
               p->sharedMemBytes);
    } else { /* the others' parameters all start alike */
        const cuLaunchCooperativeKernel_params *p = call->functionParams;
        record(call->symbolName, p->gridDimX, p->gridDimY, p->gridDimZ, p->blockDimX * p->blockDimY,
               p->sharedMemBytes);
    }
}

bool afz_trace_start(_Atomic double *waiting_since, afz_error *error) {
    static const CUpti_CallbackId launches[] = {
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz};
    static const char *const folders[] = {"", "/usr/local/cuda/lib64/",
                                          "/usr/local/cuda/extras/CUPTI/lib64/"};
    char path[80];
    void *cupti = NULL;
    for (int i = 0; !cupti && i < AFZ_COUNT(folders); i++) {
        snprintf(path, sizeof path, "%slibcupti.so.%d", folders[i], CUDA_VERSION / 1000);
        cupti = dlopen(path, RTLD_NOW);
    }
    if (!cupti) return afz_fail(error, "%s was not found", strrchr(path, '/') + 1);
    __typeof__(cuptiSubscribe) *subscribe = dlsym(cupti, "cuptiSubscribe");
    __typeof__(cuptiEnableCallback) *enable = dlsym(cupti, "cuptiEnableCallback");
    __typeof__(cuptiGetCallbackName) *name_of = dlsym(cupti, "cuptiGetCallbackName");
    CUpti_SubscriberHandle handle = NULL;
    if (!subscribe || !enable || !name_of ||
        subscribe(&handle, on_call, (void *)waiting_since) != CUPTI_SUCCESS)
        return afz_fail(error, "CUPTI refused, as it does under a profiler");
    for (int i = 0; i < AFZ_COUNT(launches); i++)
        enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, launches[i]);
    for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
        const char *name = NULL;
        is_wait[id] = name_of(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
                      fnmatch(WAITS, name, FNM_EXTMATCH) == 0;
        if (is_wait[id]) enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    return true;
}
#else
bool afz_trace_start(_Atomic double *waiting_since, afz_error *error) {
    *waiting_since = 0;
    return afz_fail(error, "this attnfuzz was built without CUPTI");
}
#endif
