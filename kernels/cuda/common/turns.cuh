/* Warpgroups that take turns at the tensor cores. */
#ifndef AFZ_KERNELS_CUDA_COMMON_TURNS_CUH
#define AFZ_KERNELS_CUDA_COMMON_TURNS_CUH

#include "kernels/cuda/common/async.cuh"

namespace afz {

constexpr int group_threads = 128; /* of a warpgroup */

/* The warpgroups start their products in turn, so that the tensor cores work for one while the
 * others take exponentials. All must take the same number of turns. */
template <int Groups> struct Turns {
    static constexpr int pair = 2 * group_threads, first_barrier = 1;

    int group;

    AFZ_DEVICE explicit Turns(int group) : group(group) {
        if (group == Groups - 1) pass();
    }

    AFZ_DEVICE void wait() const {
        meet<pair>(first_barrier + group);
    }

    AFZ_DEVICE void pass() const {
        signal<pair>(first_barrier + (group + 1) % Groups);
    }

    AFZ_DEVICE void finish() const {
        if (group == 0) wait();
    }
};

} // namespace afz

#endif
