/* What every layer uses: errors with a message, and a few small helpers. */
#ifndef AFZ_CORE_BASE_H
#define AFZ_CORE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "attnfuzz/attnfuzz.h"

#ifdef __cplusplus
#define AFZ_BEGIN_C extern "C" {
#define AFZ_END_C }
#else
#define AFZ_BEGIN_C
#define AFZ_END_C
#endif

AFZ_BEGIN_C

#define AFZ_VERSION "0.1.0"
#define AFZ_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define AFZ_EXPORT __attribute__((visibility("default"))) /* to the program, and to Python */
#define AFZ_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* One line that names a cause. A function that can fail returns false and fills one in. */
typedef struct afz_error {
    char text[400];
} afz_error;

/* Sets the message, with control characters replaced. Its arguments may include `error->text`. */
AFZ_PRINTF(2) void afz_error_set(afz_error *error, const char *format, ...);
#define afz_fail(error, ...) (afz_error_set(error, __VA_ARGS__), false)

/* Adds to the string in `text`, which has room for `size` bytes; what does not fit is cut. */
AFZ_PRINTF(3) void afz_append(char *text, size_t size, const char *format, ...);

/* Seconds on a clock that never goes back. */
double afz_seconds(void);

AFZ_INLINE int64_t afz_imin(int64_t a, int64_t b) {
    return a < b ? a : b;
}

AFZ_INLINE int64_t afz_imax(int64_t a, int64_t b) {
    return a > b ? a : b;
}

AFZ_INLINE int64_t afz_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

AFZ_INLINE int64_t afz_round_up(int64_t a, int64_t b) {
    return afz_ceil_div(a, b) * b;
}

/* A bijection that spreads every bit of `x` over the result (the SplitMix64 finaliser). */
AFZ_INLINE uint64_t afz_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
}

uint64_t afz_text_hash(const char *text);

/* The offset, in elements, of row `i` of head `h` of batch entry `b`. */
AFZ_INLINE int64_t afz_tensor_row(const afz_tensor *t, int64_t b, int64_t h, int64_t i) {
    return b * t->stride[0] + h * t->stride[1] + i * t->stride[2];
}

/* The float32 at [b][h] of a tensor of sinks, slopes or descales; `absent` if there is none. */
AFZ_INLINE double afz_tensor_scalar(const afz_tensor *t, int64_t b, int64_t h, double absent) {
    return t->data ? ((const float *)t->data)[afz_tensor_row(t, b, h, 0)] : absent;
}

AFZ_END_C
#endif
