/* Two faulty copies of flash_wgmma in e4m3, which show that its wide limit still has teeth. They
 * keep the narrow accumulator and declare no LSE, so only the output can betray them. */
#include <iterator>

#include "kernels/builtin.h"
#include "kernels/cuda/flash_wgmma/launch.cuh"

namespace afz::flash_wgmma {
namespace {

int launch_dropping_keys(const afz_problem *p, void *handle) {
    constexpr int dropped = 6; /* of each group of keys */
    const cudaStream_t stream = cudaStream_t(handle);
    Launch launch(*p, false);
    launch.transpose(stream);
    cudaMemset2DAsync((char *)launch.plan.transposed + dropped, key_group, 0, 1,
                      launch.transposed_bytes() / key_group, stream);
    return launch.attend(stream);
}

int launch_saturating(const afz_problem *p, void *stream) {
    Launch launch(*p, false);
    launch.plan.lift += 2;
    launch.plan.ceiling += 2;
    launch.transpose(cudaStream_t(stream));
    return launch.attend(cudaStream_t(stream));
}

afz_kernel plant(const char *name, const char *summary,
                 int (*launch)(const afz_problem *, void *)) {
    afz_kernel kernel = declare(name, summary);
    kernel.formats = "e4m3";
    kernel.features = "gqa causal window lengths";
    kernel.launch = launch;
    return kernel;
}

} // namespace
} // namespace afz::flash_wgmma

const afz_kernel *afz_planted_wgmma_kernel(int index) {
    using namespace afz::flash_wgmma;
    static const afz_kernel kernels[] = {
        plant("planted/wgmma_dropped_keys", "In e4m3, one key in 16 is lost when V is transposed",
              launch_dropping_keys),
        plant("planted/wgmma_saturated_p",
              "In e4m3, P is scaled by 256 though the maximum lags, and saturates at 448",
              launch_saturating),
    };
    return size_t(index) < std::size(kernels) ? &kernels[index] : nullptr;
}
