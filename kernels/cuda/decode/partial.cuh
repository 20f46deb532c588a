/* Merges the partial results of teams and blocks, and writes finished rows. */
#ifndef AFZ_KERNELS_CUDA_DECODE_PARTIAL_CUH
#define AFZ_KERNELS_CUDA_DECODE_PARTIAL_CUH

#include "kernels/cuda/common/store.cuh"
#include "kernels/cuda/decode/rows.cuh"
#include "kernels/cuda/decode/tiling.cuh"

namespace afz::decode {

/* Four channels of a row over some of its keys, not yet divided by their sum. Over no keys, the
 * maximum is the least finite score and all else is zero. */
struct Partial {
    float4 out;
    float maximum, sum;

    /* The same result, counted against a maximum that is no less. */
    AFZ_DEVICE Partial raised(float top, float unit_log2) const {
        const float w = exp2f((maximum - top) * unit_log2);
        return {{w * out.x, w * out.y, w * out.z, w * out.w}, top, w * sum};
    }

    /* Requires: equal maxima. */
    AFZ_DEVICE void add(const Partial &other) {
        out = {out.x + other.out.x, out.y + other.out.y, out.z + other.out.z, out.w + other.out.w};
        sum += other.sum;
    }
};

/* Merges `first` and part(0) to part(count - 1). The maximum is found first, so that each part is
 * rescaled once. */
template <class Part>
AFZ_DEVICE Partial merge(Partial first, int count, Part part, float unit_log2) {
    float top = first.maximum;
#pragma unroll 8
    for (int i = 0; i < count; i++) top = fmaxf(top, part(i).maximum);
    Partial all = first.raised(top, unit_log2);
#pragma unroll 8
    for (int i = 0; i < count; i++) all.add(part(i).raised(top, unit_log2));
    return all;
}

/* One thread's four channels of a tile's rows. Quads are numbered along the rows. */
template <class T> struct Quad {
    static constexpr int in_row = T::d / 4;

    int row, channel;

    AFZ_DEVICE explicit Quad(unsigned number) : row(number / in_row), channel(number % in_row * 4) {
    }

    AFZ_DEVICE Partial read(const void *partials) const {
        const float *from = (const float *)partials + row * partial_floats(T::d);
        const float2 scale = *(const float2 *)(from + T::d);
        return {*(const float4 *)(from + channel), scale.x, scale.y};
    }

    AFZ_DEVICE void write(void *partials, const Partial &x) const {
        float *to = (float *)partials + row * partial_floats(T::d);
        *(float4 *)(to + channel) = x.out;
        if (channel == 0) *(float2 *)(to + T::d) = {x.maximum, x.sum};
    }

    /* The block's result, from what a Sweep left. */
    AFZ_DEVICE Partial of_block(const char *shared, float unit_log2) const {
        const auto team = [&](int i) { return read(shared + (i + 1) * T::team_bytes); };
        return merge(read(shared), T::teams - 1, team, unit_log2);
    }
};

/* Where a row goes when it is finished. */
template <class T> struct Destination {
    int64_t index; /* in the output */
    float *lse;

    static AFZ_DEVICE Destination of(const afz_problem &p, const RowTile &tile, int row) {
        return {tile.index(p, p.out, row),
                p.lse.data ? (float *)p.lse.data + tile.index(p, p.lse, row) : nullptr};
    }

    /* Requires: x is over all the row's keys. */
    AFZ_DEVICE void store(const Plan &plan, int channel, const Partial &x,
                          float descale = 1) const {
        const afz_tensor &out = plan.p.out;
        const float inverse = x.sum > 0 ? __fdividef(1, x.sum) : 0;
        const auto mean = [&](float sum) { return sum * inverse * descale; };
        const float4 y = {mean(x.out.x), mean(x.out.y), mean(x.out.z), mean(x.out.w)};
        if (lse && channel == 0)
            *lse = fmaf(x.maximum, plan.unit, __logf(x.sum / Softmax<16>::lift));
        if (out.dtype == T::format) {
            *(uint2 *)((uint16_t *)out.data + index + channel) = make_uint2(
                ptx::round_pair<T::format>(y.x, y.y), ptx::round_pair<T::format>(y.z, y.w));
        } else {
            store_converted(out.data, out.dtype, index + channel, y.x, y.y);
            store_converted(out.data, out.dtype, index + channel + 2, y.z, y.w);
        }
    }
};

} // namespace afz::decode

#endif
