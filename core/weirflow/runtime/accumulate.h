/* total += items, or -=, in place, for every numeric dtype. Variables and lists need it. */
#ifndef WEIRFLOW_ACCUMULATE_H
#define WEIRFLOW_ACCUMULATE_H

#include <math.h>
#include <string.h>

#include "weirflow.h"

/* A 16-bit float with `bits` of mantissa: 10 for float16, 7 for bfloat16. */
static inline double widen_short(uint16_t value, int bits) {
    int top = (1 << (15 - bits)) - 1, exponent = (value >> bits) & top;
    int mantissa = value & ((1 << bits) - 1);
    double size = exponent == top ? (mantissa ? NAN : INFINITY)
                  : exponent      ? ldexp(mantissa + (1 << bits), exponent - top / 2 - bits)
                                  : ldexp(mantissa, 1 - top / 2 - bits);
    return value >> 15 ? -size : size;
}

static inline uint16_t narrow_short(double value, int bits) {
    int top = (1 << (15 - bits)) - 1, sign = signbit(value) ? 0x8000 : 0, exponent;
    if (!isfinite(value)) return (uint16_t)(sign | top << bits | (value != value) << (bits - 1));
    frexp(value, &exponent);
    exponent = value == 0 || exponent - 1 + top / 2 < 1 ? 1 : exponent - 1 + top / 2;
    /* A mantissa that rounds up to the next power of two carries into the exponent. */
    int code = ((exponent - 1) << bits) + (int)rint(ldexp(fabs(value), bits + top / 2 - exponent));
    return (uint16_t)(sign | (code < top << bits ? code : top << bits));
}

#define ACCUMULATE(type, count)                                                              \
    if (subtract) for (int64_t i = 0; i < (count); i++) ((type *)total)[i] -= ((const type *)items)[i]; \
    else for (int64_t i = 0; i < (count); i++) ((type *)total)[i] += ((const type *)items)[i];          \
    return 1

/* Returns 0 where the dtype is not a number. */
#if defined(__GNUC__) && !defined(__clang__)
__attribute__((optimize("O3")))
#endif
static inline int accumulate(int dtype, void *total, const void *items, int64_t count, int subtract) {
    switch (dtype) {
    case WF_FLOAT32: ACCUMULATE(float, count);
    case WF_FLOAT64: ACCUMULATE(double, count);
    case WF_COMPLEX64: ACCUMULATE(float, 2 * count);
    case WF_COMPLEX128: ACCUMULATE(double, 2 * count);
    case WF_INT8: case WF_UINT8: ACCUMULATE(uint8_t, count);
    case WF_INT16: case WF_UINT16: ACCUMULATE(uint16_t, count);
    case WF_INT32: case WF_UINT32: ACCUMULATE(uint32_t, count);
    case WF_INT64: case WF_UINT64: ACCUMULATE(uint64_t, count);
    case WF_FLOAT16: case WF_BFLOAT16:
        for (int64_t i = 0, bits = dtype == WF_FLOAT16 ? 10 : 7; i < count; i++) {
            double a = widen_short(((uint16_t *)total)[i], (int)bits);
            double b = widen_short(((const uint16_t *)items)[i], (int)bits);
            ((uint16_t *)total)[i] = narrow_short(subtract ? a - b : a + b, (int)bits);
        }
        return 1;
    default: return 0;
    }
}

#endif
