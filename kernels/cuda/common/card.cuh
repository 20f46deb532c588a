/* What the host needs to know of the GPU that a kernel is about to run on. */
#ifndef AFZ_KERNELS_CUDA_COMMON_CARD_CUH
#define AFZ_KERNELS_CUDA_COMMON_CARD_CUH

#include <cstddef>

namespace afz {

struct Card {
    int sm;          /* the card's architecture, as in 90 */
    int compiled_sm; /* that of the code which this build runs on it, or 0 if it holds none */
    bool has_wgmma;  /* in that code */
    int processors;
    size_t shared_limit; /* the most bytes of shared memory that one block may ask for */

    /* The calling thread's device. */
    static const Card &current();

    /* Why a kernel whose instructions exist from sm_`oldest` on cannot run here, or NULL. The text
     * lasts until this thread's next call. */
    const char *lacks(int oldest) const;

    /* The same for one that needs wgmma. */
    const char *lacks_wgmma() const;
};

} // namespace afz

#endif
