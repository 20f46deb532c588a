#include <algorithm>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/generate.h"
#include "kernels/cuda/common/card.cuh"
#include "runner/gpu_kernels.cuh"

namespace {

using afz_bulk::THREADS;

constexpr int64_t STALL_CYCLES = 400000;
constexpr int OLDEST_SM = 75;
constexpr int FEW_MOVES = 6, OUTPUTS = 2,
              OUTPUTS_WITH_GRADIENTS = OUTPUTS + AFZ_ROLES - AFZ_GRAD_OUT;

/* The driver's functions are looked up, not linked, so that the program starts without one. */
struct {
    decltype(&cuMemAddressReserve) reserve;
    decltype(&cuMemAddressFree) unreserve;
    decltype(&cuMemCreate) create;
    decltype(&cuMemRelease) release;
    decltype(&cuMemMap) map;
    decltype(&cuMemUnmap) unmap;
    decltype(&cuMemSetAccess) set_access;
    decltype(&cuMemGetAllocationGranularity) granularity;
} driver;

struct {
    cudaStream_t stream;
    cudaEvent_t start, stop;
    CUmemAllocationProp memory;
    afz_totals *totals, *host_totals;
    afz_span *spans;
    int processors, shared_bytes;
    cudaError_t refused;
} gpu;

template <class Function> bool find(Function *function, const char *name) {
    void **slot = reinterpret_cast<void **>(function);
    cudaGetDriverEntryPointByVersion(name, slot, 12000, cudaEnableDefault);
    return *function != nullptr;
}

CUdeviceptr address(char *at) {
    return reinterpret_cast<CUdeviceptr>(at);
}

char *reserve(int64_t bytes) {
    CUdeviceptr at = 0;
    return driver.reserve(&at, bytes, 0, 0, 0) == CUDA_SUCCESS ? reinterpret_cast<char *>(at)
                                                               : nullptr;
}

void unreserve(char *at, int64_t bytes) {
    driver.unreserve(address(at), bytes);
}

bool map(char *at, int64_t bytes) {
    CUmemGenericAllocationHandle handle;
    if (driver.create(&handle, bytes, &gpu.memory, 0) != CUDA_SUCCESS) return false;
    const CUmemAccessDesc access = {gpu.memory.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const bool mapped = driver.map(address(at), bytes, 0, handle, 0) == CUDA_SUCCESS &&
                        driver.set_access(address(at), bytes, &access, 1) == CUDA_SUCCESS;
    driver.release(handle); /* the mapping keeps the memory */
    return mapped;
}

void unmap(char *at, int64_t bytes) {
    cudaDeviceSynchronize();
    driver.unmap(address(at), bytes);
}

void copy(void *to, const void *from, int64_t bytes) {
    cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu.stream);
}

void zero(void *at, int64_t bytes) {
    cudaMemsetAsync(at, 0, bytes, gpu.stream);
}

/* The same move in elements of 16 bytes, if every row allows it. */
afz_move widened(afz_move m) {
    const int per_vector = 16 / m.size;
    uint64_t odd = m.count[3] | (address(m.logical) | address(m.placed)) / m.size;
    for (int axis = 0; axis < 3; axis++) odd |= m.logical_stride[axis] | m.placed_stride[axis];
    if (odd % per_vector || m.logical_stride[3] != 1 || m.placed_stride[3] != 1) return m;
    for (int axis = 0; axis < 3; axis++) {
        m.logical_stride[axis] /= per_vector;
        m.placed_stride[axis] /= per_vector;
    }
    m.count[3] /= per_vector;
    m.size = 16;
    return m;
}

template <int MOVES> afz_bulk::Chores<MOVES> packed(const afz_chores &c) {
    afz_bulk::Chores<MOVES> chores = {{},           {},        nullptr, c.span_count,
                                      c.move_count, c.watched, c.poison};
    std::copy_n(c.moves, c.move_count, chores.moves);
    if (c.span_count <= afz_bulk::FEW_SPANS) {
        std::copy_n(c.spans, c.span_count, chores.few);
    } else {
        copy(gpu.spans, c.spans, sizeof *c.spans * c.span_count);
        chores.many = gpu.spans;
    }
    return chores;
}

/* One block on each multiprocessor, all running at once. */
template <class... Arguments>
void launch_together(void (*kernel)(Arguments...), int shared_bytes, Arguments... arguments) {
    void *addresses[] = {&arguments...};
    const cudaError_t status = cudaLaunchCooperativeKernel(kernel, gpu.processors, THREADS,
                                                           addresses, shared_bytes, gpu.stream);
    if (status != cudaSuccess) gpu.refused = status;
}

template <int MOVES> void fill_with(const afz_chores &c) {
    afz_bulk::Chores<MOVES> chores = packed<MOVES>(c);
    std::transform(c.moves, c.moves + c.move_count, chores.moves, widened);
    launch_together(afz_bulk::fill<MOVES>, gpu.shared_bytes, chores, gpu.totals, gpu.shared_bytes);
}

void fill(const afz_chores *chores) {
    (chores->move_count <= FEW_MOVES ? fill_with<FEW_MOVES> : fill_with<AFZ_MAX_MOVES>)(*chores);
}

template <int MOVES> void collect_with(const afz_chores &c, int entry) {
    launch_together(afz_bulk::collect<MOVES>, afz_bulk::ADDING_BYTES, packed<MOVES>(c), gpu.totals,
                    gpu.host_totals, entry);
}

void collect(const afz_chores *chores, int entry) {
    (chores->move_count <= OUTPUTS ? collect_with<OUTPUTS>
                                   : collect_with<OUTPUTS_WITH_GRADIENTS>)(*chores, entry);
}

void dirty(const afz_chores *chores) {
    afz_bulk::dirty<<<gpu.processors, THREADS, gpu.shared_bytes, gpu.stream>>>(packed<1>(*chores),
                                                                               gpu.shared_bytes);
}

void stall() {
    afz_bulk::stall<<<1, 1, 0, gpu.stream>>>(STALL_CYCLES);
}

/* The whole device, as the kernel may have left work on other streams. */
bool wait_for(afz_totals *totals, afz_error *error) {
    const cudaError_t waited = cudaDeviceSynchronize(), last = cudaGetLastError();
    if (waited != cudaSuccess || last != cudaSuccess)
        return afz_fail(error, "%s", cudaGetErrorString(waited != cudaSuccess ? waited : last));
    if (totals) *totals = *gpu.host_totals;
    return true;
}

const char *error_name(int code) {
    return cudaGetErrorString(static_cast<cudaError_t>(code));
}

/* After a kernel's fault every launch fails, and so does waiting. */
const char *refusal() {
    const bool healthy = gpu.refused != cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
    return healthy ? cudaGetErrorString(gpu.refused) : nullptr;
}

void clock_start() {
    cudaEventRecord(gpu.start, gpu.stream);
}

double clock_stop() {
    float milliseconds = 0;
    cudaEventRecord(gpu.stop, gpu.stream);
    cudaEventSynchronize(gpu.stop);
    cudaEventElapsedTime(&milliseconds, gpu.start, gpu.stop);
    return 1e-3 * milliseconds;
}

void capture_start() {
    cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeGlobal);
}

void *capture_stop() {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    size_t nodes = 0;
    if (cudaStreamEndCapture(gpu.stream, &graph) == cudaSuccess) {
        cudaGraphGetNodes(graph, nullptr, &nodes);
        if (nodes && cudaGraphInstantiateWithFlags(&ready, graph, 0) != cudaSuccess)
            ready = nullptr;
        cudaGraphDestroy(graph);
    }
    cudaGetLastError();
    return ready;
}

void replay(void *graph) {
    cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), gpu.stream);
}

void forget(void *graph) {
    cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph));
}

bool describe(afz_machine *machine, afz_error *error) {
    cudaDeviceProp card;
    int version = 0;
    size_t free_bytes = 0, all_bytes = 0;
    cudaDriverGetVersion(&version);
    if (version == 0) return afz_fail(error, "this machine has no NVIDIA driver");
    cudaError_t status = cudaGetDeviceProperties(&card, 0);
    if (status == cudaSuccess) status = cudaMemGetInfo(&free_bytes, &all_bytes);
    if (status != cudaSuccess) return afz_fail(error, "%s", cudaGetErrorString(status));
    machine->capability = 10 * card.major + card.minor;
    snprintf(machine->gpu, sizeof machine->gpu, "%.100s (sm_%d)", card.name, machine->capability);
    snprintf(machine->driver, sizeof machine->driver, "CUDA %d.%d", version / 1000,
             version % 1000 / 10);
    machine->translates =
        afz::Card::current().compiled_sm / 10 < card.major || getenv("CUDA_FORCE_PTX_JIT");
    machine->memory = free_bytes;
    machine->installed = all_bytes;
    machine->cache = card.l2CacheSize;
    gpu.processors = card.multiProcessorCount;
    gpu.shared_bytes = card.sharedMemPerBlockOptin;
    return true;
}

template <class Kernel> void allow_all_shared_memory(Kernel *kernel) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.shared_bytes);
}

bool start(size_t *granule, afz_error *error) {
    if (const char *lack = afz::Card::current().lacks(OLDEST_SM))
        return afz_fail(error, "%s", lack);
    gpu.memory.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    gpu.memory.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    if (!(find(&driver.reserve, "cuMemAddressReserve") &&
          find(&driver.unreserve, "cuMemAddressFree") && find(&driver.create, "cuMemCreate") &&
          find(&driver.release, "cuMemRelease") && find(&driver.map, "cuMemMap") &&
          find(&driver.unmap, "cuMemUnmap") && find(&driver.set_access, "cuMemSetAccess") &&
          find(&driver.granularity, "cuMemGetAllocationGranularity")) ||
        driver.granularity(granule, &gpu.memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM) != CUDA_SUCCESS)
        return afz_fail(error, "the driver cannot map virtual memory");
    cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking);
    cudaEventCreate(&gpu.start);
    cudaEventCreate(&gpu.stop);
    cudaMalloc(&gpu.totals, sizeof *gpu.totals);
    cudaMalloc(&gpu.spans, sizeof *gpu.spans * AFZ_MAX_SPANS);
    cudaMallocHost(&gpu.host_totals, sizeof *gpu.host_totals);
    allow_all_shared_memory(afz_bulk::dirty);
    allow_all_shared_memory(afz_bulk::fill<FEW_MOVES>);
    allow_all_shared_memory(afz_bulk::fill<AFZ_MAX_MOVES>);
    return wait_for(nullptr, error);
}

} // namespace

bool afz_backend_open_gpu(afz_backend *backend, afz_error *error) {
    *backend = {};
    size_t granule = 0;
    if (!describe(&backend->machine, error) || !start(&granule, error)) return false;
    backend->device = AFZ_CUDA;
    backend->stream = gpu.stream;
    backend->granule = granule;
    backend->reserve = reserve;
    backend->unreserve = unreserve;
    backend->map = map;
    backend->unmap = unmap;
    backend->copy = copy;
    backend->generate = afz_generate_gpu;
    backend->zero = zero;
    backend->fill = fill;
    backend->collect = collect;
    backend->dirty = dirty;
    backend->stall = stall;
    backend->wait = wait_for;
    backend->error_name = error_name;
    backend->refusal = refusal;
    backend->clock_start = clock_start;
    backend->clock_stop = clock_stop;
    backend->capture_start = capture_start;
    backend->capture_stop = capture_stop;
    backend->replay = replay;
    backend->forget = forget;
    return true;
}
