/* Vectors of `real`, a float of ITEM bytes: all that differs between instruction sets. */
#include <math.h>

#include "loops.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16") for
#define EACH(R, V) UNROLLED (int r = 0; r < (R); r++) UNROLLED (int v = 0; v < (V); v++)
#define LANES (WF_VECTOR_BYTES / ITEM)

#if ITEM == 4
typedef float real;
typedef int32_t whole;
#define fma_real __builtin_fmaf
#define X86(name) name##_ps
#define NEON(name) name##_f32
#else
typedef double real;
typedef int64_t whole;
#define fma_real __builtin_fma
#define X86(name) name##_pd
#define NEON(name) name##_f64
#endif

typedef real vector __attribute__((vector_size(WF_VECTOR_BYTES), aligned(ITEM), may_alias));
typedef real narrow __attribute__((vector_size(16), aligned(ITEM), may_alias));
typedef whole mask __attribute__((vector_size(WF_VECTOR_BYTES)));

#if defined(WF_BUILD_AVX512)
#include <immintrin.h>
#define REGISTERS 32
#define WIDE(name) X86(_mm512_##name)
#elif defined(WF_BUILD_AVX2)
#include <immintrin.h>
#define REGISTERS 16
#define WIDE(name) X86(_mm256_##name)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#if defined(WIDE)
#define HAS_FMA 1
#define fma_vector WIDE(fmadd)
#define fma_narrow X86(_mm_fmadd)
#elif defined(__aarch64__)
#define HAS_FMA 1
#define fma_vector(a, b, c) NEON(vfmaq)(c, a, b)
#define fma_narrow fma_vector
#else
#define HAS_FMA 0
#define fma_vector(a, b, c) ((a) * (b) + (c))
#endif

/* Subtracting zero changes no value, not even -0, and compiles to a broadcast. */
#define SPLAT(type, x) ((x) - (type){0})

INLINE vector splat(real x) { return SPLAT(vector, x); }
INLINE real load_real(const char *at) { return *(const real *)at; }
INLINE vector load(const char *at) { return *(const vector *)at; }
INLINE void store(char *at, vector value) { *(vector *)at = value; }

INLINE mask lane_numbers(void) {
    static const whole numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    mask result;
    memcpy(&result, numbers, sizeof result);
    return result;
}

/* The first `count` lanes, up to LANES, and zeros. No other memory is touched. */
INLINE vector load_first(const char *at, int64_t count) {
#if defined(WF_BUILD_AVX512)
    return WIDE(maskz_loadu)((1u << count) - 1, at);
#elif defined(WF_BUILD_AVX2)
    return WIDE(maskload)((const real *)at, (__m256i)(lane_numbers() < (whole)count));
#else
    if (count == LANES) return load(at);
    vector result = {0};
    UNROLLED (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) result[lane] = load_real(at + lane * ITEM);
    return result;
#endif
}

/* Each lane of `choice` counts along a and then b. */
INLINE vector shuffle(vector a, vector b, mask choice) {
#ifdef __clang__
    vector result;
    UNROLLED (int lane = 0; lane < LANES; lane++)
        result[lane] = choice[lane] < LANES ? a[choice[lane]] : b[choice[lane] - LANES];
    return result;
#else
    return __builtin_shuffle(a, b, choice);
#endif
}

/* Store the first `count` lanes, fewer than LANES, of R vectors. This spoils `values`. */
INLINE void store_tails(char *at, const int64_t *offsets, vector *values, const int R,
                        int64_t count) {
#if defined(WF_BUILD_AVX512)
    UNROLLED (int r = 0; r < R; r++)
        WIDE(mask_storeu)(at + offsets[r], (1u << count) - 1, values[r]);
#else
    /* In halves, since the masked stores of AVX2 are slow on AMD's processors. */
    UNROLLED (int half = LANES / 2; half > 0; half /= 2)
        if (count & half) {
            UNROLLED (int r = 0; r < R; r++) {
                vector value = values[r];
                memcpy(at + offsets[r], &value, half * ITEM);
                values[r] = shuffle(value, value, lane_numbers() ^ half);
            }
            at += half * ITEM;
        }
#endif
}

INLINE void store_first(char *at, vector value, int64_t count) {
    if (count == LANES) store(at, value);
    else store_tails(at, (const int64_t[]){0}, &value, 1, count);
}

INLINE real sum_lanes(vector value) {
    UNROLLED (int half = LANES / 2; half > 0; half /= 2)
        value += shuffle(value, value, lane_numbers() ^ half);
    return value[0];
}

INLINE real ceiling_of(activation kind) { return kind == RELU6 ? 6 : INFINITY; }

/* Between zero and `ceiling`. A NaN stays one. */
INLINE vector clamp(vector value, vector ceiling) {
#ifdef WIDE
    return WIDE(min)(ceiling, WIDE(max)(splat(0), value));
#else
    mask low = value < 0, high = value > ceiling;
    return (vector)(((mask)value & ~(low | high)) | ((mask)ceiling & high));
#endif
}

INLINE real activate(real value, activation kind) {
    return kind ? clamp(splat(value), splat(ceiling_of(kind)))[0] : value;
}
