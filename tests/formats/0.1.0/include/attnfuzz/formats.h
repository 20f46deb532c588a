/* Number formats, and conversions that give the same bits in C, C++ and CUDA.
 * AFZ_INLINE and names that end in an underscore are not part of the interface. */
#ifndef ATTNFUZZ_FORMATS_H
#define ATTNFUZZ_FORMATS_H

#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define AFZ_INLINE static inline __host__ __device__
#else
#define AFZ_INLINE static inline
#endif

/* The numbers never change; later versions add to the end. */
typedef enum afz_dtype {
    AFZ_F32 = 0,
    AFZ_F16 = 1,
    AFZ_BF16 = 2,
    AFZ_E4M3 = 3, /* no infinities; the largest value is 448 */
    AFZ_E5M2 = 4,
    AFZ_BOOL = 5 /* one byte; not zero is true */
} afz_dtype;

AFZ_INLINE int afz_dtype_size(int dtype) {
    return dtype == AFZ_F32 ? 4 : dtype == AFZ_F16 || dtype == AFZ_BF16 ? 2 : 1;
}

AFZ_INLINE uint32_t afz_float_bits_(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

AFZ_INLINE float afz_bits_float_(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The code of |x|, to nearest with ties to even, and at most `top`; `nan` for a NaN. */
AFZ_INLINE uint32_t afz_narrow_(float x, int fraction, int bias, uint32_t top, uint32_t nan) {
    const int dropped = 23 - fraction;
    const uint32_t size = afz_float_bits_(x) & 0x7FFFFFFFU;
    const uint32_t half = (1U << (dropped - 1)) - 1U + ((size >> dropped) & 1U);
    const uint32_t normal = ((size + half) >> dropped) - ((uint32_t)(127 - bias) << fraction);
    /* A float32 of this size has the narrow format's least subnormal as its last place. */
    const uint32_t anchor = (uint32_t)(128 - bias + dropped) << 23;
    const uint32_t small =
        afz_float_bits_(afz_bits_float_(size) + afz_bits_float_(anchor)) - anchor;
    const uint32_t code = size < (uint32_t)(128 - bias) << 23 ? small : normal;
    return size > 0x7F800000U ? nan : code < top ? code : top;
}

/* The float32 bits of a code with no sign; codes from `special` up get the largest exponent. */
AFZ_INLINE uint32_t afz_widen_(uint32_t code, int fraction, int bias, uint32_t special) {
    const uint32_t moved = code << (23 - fraction);
    const float least = afz_bits_float_((uint32_t)(128 - bias - fraction) << 23);
    const uint32_t small = afz_float_bits_((float)(int32_t)code * least);
    const uint32_t finite = code >> fraction ? moved + ((uint32_t)(127 - bias) << 23) : small;
    return code >= special ? moved | 0x7F800000U : finite;
}

/* Conversions from float32 round to nearest, ties to even. The 16-bit ones overflow to infinity.
 * The 8-bit ones saturate at the largest finite value, as PTX's cvt.satfinite does. */

AFZ_INLINE uint16_t afz_f16_from_float(float x) {
    return (uint16_t)(afz_narrow_(x, 10, 15, 0x7C00, 0x7E00) | (afz_float_bits_(x) >> 31 << 15));
}

AFZ_INLINE uint16_t afz_bf16_from_float(float x) {
    const uint32_t bits = afz_float_bits_(x);
    const uint32_t rounded = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
    return (uint16_t)((bits & 0x7FFFFFFFU) > 0x7F800000U ? (bits >> 16) | 0x40U : rounded);
}

AFZ_INLINE uint8_t afz_e4m3_from_float(float x) {
    return (uint8_t)(afz_narrow_(x, 3, 7, 0x7E, 0x7F) | (afz_float_bits_(x) >> 31 << 7));
}

AFZ_INLINE uint8_t afz_e5m2_from_float(float x) {
    return (uint8_t)(afz_narrow_(x, 2, 15, 0x7B, 0x7F) | (afz_float_bits_(x) >> 31 << 7));
}

AFZ_INLINE float afz_f16_to_float(uint16_t x) {
    return afz_bits_float_(afz_widen_(x & 0x7FFFU, 10, 15, 0x7C00) | ((uint32_t)x >> 15 << 31));
}

AFZ_INLINE float afz_bf16_to_float(uint16_t x) {
    return afz_bits_float_((uint32_t)x << 16);
}

AFZ_INLINE float afz_e4m3_to_float(uint8_t x) {
    return afz_bits_float_(afz_widen_(x & 0x7FU, 3, 7, 0x7F) | ((uint32_t)x >> 7 << 31));
}

AFZ_INLINE float afz_e5m2_to_float(uint8_t x) {
    return afz_bits_float_(afz_widen_(x & 0x7FU, 2, 15, 0x7C) | ((uint32_t)x >> 7 << 31));
}

/* Element `index` of an array in the format `dtype`. A boolean reads as 0 or 1. */
AFZ_INLINE float afz_value_load(const void *data, int dtype, int64_t index) {
    switch (dtype) {
    case AFZ_F32: return ((const float *)data)[index];
    case AFZ_F16: return afz_f16_to_float(((const uint16_t *)data)[index]);
    case AFZ_BF16: return afz_bf16_to_float(((const uint16_t *)data)[index]);
    case AFZ_E4M3: return afz_e4m3_to_float(((const uint8_t *)data)[index]);
    case AFZ_E5M2: return afz_e5m2_to_float(((const uint8_t *)data)[index]);
    default: return ((const uint8_t *)data)[index] ? 1.0F : 0.0F;
    }
}

AFZ_INLINE void afz_value_store(void *data, int dtype, int64_t index, float x) {
    switch (dtype) {
    case AFZ_F32: ((float *)data)[index] = x; break;
    case AFZ_F16: ((uint16_t *)data)[index] = afz_f16_from_float(x); break;
    case AFZ_BF16: ((uint16_t *)data)[index] = afz_bf16_from_float(x); break;
    case AFZ_E4M3: ((uint8_t *)data)[index] = afz_e4m3_from_float(x); break;
    case AFZ_E5M2: ((uint8_t *)data)[index] = afz_e5m2_from_float(x); break;
    default: ((uint8_t *)data)[index] = x != 0.0F; break;
    }
}

/* What `x` becomes when it is stored in the format `dtype`. */
AFZ_INLINE float afz_value_round(float x, int dtype) {
    switch (dtype) {
    case AFZ_F16: return afz_f16_to_float(afz_f16_from_float(x));
    case AFZ_BF16: return afz_bf16_to_float(afz_bf16_from_float(x));
    case AFZ_E4M3: return afz_e4m3_to_float(afz_e4m3_from_float(x));
    case AFZ_E5M2: return afz_e5m2_to_float(afz_e5m2_from_float(x));
    default: return x;
    }
}

#endif
