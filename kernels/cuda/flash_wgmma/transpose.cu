/* An 8-bit wgmma cannot transpose a factor, so V is first copied with its keys contiguous. Done
 * here, that happens once for each key, and not once for each tile of queries that sees it. */
#include <algorithm>

#include "kernels/cuda/flash_wgmma/launch.cuh"

namespace afz::flash_wgmma {
namespace {

constexpr int threads = 256, keys = narrow_keys;

/* Byte `c` of four words. */
AFZ_DEVICE uint32_t bytes_at(int c, uint32_t w, uint32_t x, uint32_t y, uint32_t z) {
    const int both = c | (c + 4) << 4;
    return __byte_perm(__byte_perm(w, x, both), __byte_perm(y, z, both), 0x5410);
}

/* A block takes a tile, and a thread four channels of a group of keys. They are written in the
 * order in which four lanes hold their weights: 0, 1, 8, 9, then 2, 3, 10, 11, and so on. */
__global__ void __launch_bounds__(threads) transpose_values(const __grid_constant__ Plan plan) {
    const afz_problem &p = plan.p;
    const unsigned tiles = tiles_in(p.nk, keys);
    const int tile = blockIdx.x % tiles, head = blockIdx.x / tiles % p.hkv;
    const int entry = blockIdx.x / tiles / p.hkv, nk = p.k_lengths ? p.k_lengths[entry] : p.nk;
    if (tile * keys >= nk) return;
    const int first_key = nk - (int(tiles_in(nk, keys)) - tile) * keys;
    const char *v = (const char *)p.v.data +
                    index_of(p.v, entry, head, p.cu_seqlens_k ? p.cu_seqlens_k[entry] : 0);
    uint4 *to = transposed_start(plan, entry, head) + int64_t(tile) * keys / key_group * p.d;

    for (int i = threadIdx.x; i < keys / key_group * p.d / 4; i += threads) {
        const int channel = 4 * i % p.d, group = 4 * i / p.d;
        uint32_t rows[key_group];
#pragma unroll
        for (int j = 0; j < key_group; j++) {
            const int key = first_key + group * key_group + j;
            rows[j] = key < 0 ? 0 : *(const uint32_t *)(v + key * p.v.stride[2] + channel);
        }
#pragma unroll
        for (int c = 0; c < 4; c++) {
            const auto word = [&](int j) {
                return bytes_at(c, rows[j], rows[j + 1], rows[j + 8], rows[j + 9]);
            };
            to[4 * i + c] = {word(0), word(2), word(4), word(6)};
        }
    }
}

} // namespace

void Launch::transpose(cudaStream_t stream) const {
    const afz_problem &p = plan.p;
    if (!plan.transposed) return;
    const unsigned tiles = unsigned(int64_t(p.b) * p.hkv * tiles_in(p.nk, keys));
    transpose_values<<<tiles, threads, 0, stream>>>(plan);
}

} // namespace afz::flash_wgmma
