/* flash_wgmma: tiled online softmax on Hopper's wgmma and bulk tensor copies. This file declares
 * it; flash_wgmma/kernel.cuh has the main loop.
 *
 * Scores, offsets and the denominator are float32, and P is rounded once to the format of Q. The
 * variant `promote` empties the tensor cores' accumulator into float32 as it goes. `direct` does
 * not, and as variants share a contract, it is declared as a kernel of its own. */
#include <iterator>

#include "kernels/builtin.h"
#include "kernels/cuda/common/host.cuh"
#include "kernels/cuda/flash_wgmma/launch.cuh"

/* A weight's exponent is one fused multiply-add, whose offset has an ulp of 1/8 at the largest
 * score. softmax.cuh has the rest. */
#define CONTRACT "flash by_format p_scale=64 lagging_max rescale_every=64 max_score=1e6"

namespace afz::flash_wgmma {
namespace {

const afz_variant promoting[] = {{"promote"}, {}};

Launch launch_for(const afz_problem *p) {
    return Launch(*p, p->params != nullptr);
}

const char *decline(const afz_problem *p) {
    return launch_for(p).decline();
}

size_t workspace_size(const afz_problem *p) {
    return launch_for(p).workspace_bytes;
}

int launch(const afz_problem *p, void *stream) {
    Launch launch = launch_for(p);
    launch.transpose(cudaStream_t(stream));
    return launch.attend(cudaStream_t(stream));
}

afz_kernel declare_promoting() {
    static_assert(spill_keys == 8192 && narrow_keys == 128);
    afz_kernel kernel = declare("flash_wgmma", "Warp-specialised online softmax on Hopper's wgmma");
    kernel.contract = CONTRACT " promote=8192 promote_narrow=128";
    kernel.variants = promoting;
    return kernel;
}

} // namespace

afz_kernel declare(const char *name, const char *summary) {
    afz_kernel kernel = cuda_kernel(name, summary);
    kernel.formats = "f16 bf16 e4m3";
    kernel.features = "gqa scale causal window lse lengths query_lengths packed strides";
    kernel.domain = "d=64|128|256";
    kernel.conventions =
        "align=bottom-right|top-left descale=tensor|head|batch deterministic batch_invariant";
    kernel.contract = CONTRACT;
    kernel.alignment = 16;
    kernel.workspace_policy = AFZ_WORKSPACE_ZERO_FIRST;
    kernel.decline = decline;
    kernel.workspace_size = workspace_size;
    kernel.launch = launch;
    return kernel;
}

} // namespace afz::flash_wgmma

const afz_kernel *afz_flash_wgmma_kernel(int index) {
    using namespace afz::flash_wgmma;
    static const afz_kernel kernels[] = {
        declare_promoting(),
        declare("flash_wgmma/direct", "The same, with a whole row summed in the tensor cores"),
    };
    return size_t(index) < std::size(kernels) ? &kernels[index] : nullptr;
}
