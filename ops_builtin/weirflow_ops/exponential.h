/* The exponential inside a softmax, for the families that have one. */
#ifndef OPS_EXPONENTIAL_H
#define OPS_EXPONENTIAL_H

#include <stdint.h>

static const double inverse_factorials[] = {
    1.0,           1.0,            1.0 / 2,         1.0 / 6,         1.0 / 24,
    1.0 / 120,     1.0 / 720,      1.0 / 5040,      1.0 / 40320,     1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};

/* Defines name(x), for a `vector` of the float type T whose lanes are NaN or at most zero. `mask`
 * is the matching vector of integers. The result is exp(x) to about an ulp, as 2^n * exp(r) with
 * |r| <= log(2) / 2, or zero where that would be subnormal. log(2) is split in two so that
 * n * log2_high is exact, and adding `rounder` leaves n's biased exponent in the lowest bits. */
#define DEFINE_EXPONENTIAL(name, T, vector, mask, fma)                                     \
    static inline __attribute__((always_inline)) vector name(vector x) {                   \
        enum { SINGLE = sizeof(T) == 4, FRACTION = SINGLE ? 23 : 52, DEGREE = SINGLE ? 7 : 13 }; \
        const T least = SINGLE ? -87.33 : -708.39, log2_e = 1.4426950408889634074;         \
        const T log2_high = SINGLE ? 0x1.62e4p-1 : 0x1.62e42feep-1;                        \
        const T log2_low = SINGLE ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;                \
        const T rounder = (INT64_C(3) << (FRACTION - 1)) + (SINGLE ? 127 : 1023);          \
        const vector zero = {0};                                                           \
        const mask underflows = (mask)(x < least);                                         \
        x = (vector)(~underflows & (mask)x);                                               \
        vector rounded = fma(x, log2_e - zero, rounder - zero), n = rounded - rounder;     \
        vector r = fma(n, -log2_low - zero, fma(n, -log2_high - zero, x));                 \
        vector series = (T)inverse_factorials[DEGREE] - zero;                              \
        _Pragma("GCC unroll 16") for (int k = DEGREE - 1; k >= 0; k--)                     \
            series = fma(series, r, (T)inverse_factorials[k] - zero);                      \
        return series * (vector)(~underflows & (mask)rounded << FRACTION);                 \
    }

#endif
