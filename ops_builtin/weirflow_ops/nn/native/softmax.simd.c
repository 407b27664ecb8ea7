/* Instantiates softmax_template.h for float32 and float64. */
#include "softmax.h"
#include "vectors.h"

#define OF(name) PASTE(name, T)

/* A long row is summed in as many lanes as fill GROUP_BYTES, whatever the instruction set, and
 * the lanes are emptied into a double after each SUM_BLOCK elements. */
#define GROUP_BYTES 64
#define GROUP ((int)(GROUP_BYTES / sizeof(T)))
#define LANES ((int)(WF_VECTOR_BYTES / sizeof(T)))
#define VECTORS (GROUP_BYTES / WF_VECTOR_BYTES)
#define SUM_BLOCK 2048

#if defined(WF_BUILD_AVX512)
#include <immintrin.h>
#define FMA_float _mm512_fmadd_ps
#define FMA_double _mm512_fmadd_pd
#elif defined(WF_BUILD_AVX2)
#include <immintrin.h>
#define FMA_float _mm256_fmadd_ps
#define FMA_double _mm256_fmadd_pd
#elif defined(__aarch64__)
#include <arm_neon.h>
#define FMA_float(a, b, c) vfmaq_f32(c, a, b)
#define FMA_double(a, b, c) vfmaq_f64(c, a, b)
#else
#define FMA_float(a, b, c) ((a) * (b) + (c))
#define FMA_double FMA_float
#endif
#define FMA(a, b, c) APPLY(OF(FMA), a, b, c)
#define APPLY(function, ...) function(__VA_ARGS__)

/* The group that starts n bytes in is a mask of a group's last n bytes. */
static const int8_t zeros_then_ones[2 * GROUP_BYTES] = {[GROUP_BYTES ... 2 * GROUP_BYTES - 1] = -1};

static const double inverse_factorials[] = {
    1.0,           1.0,            1.0 / 2,         1.0 / 6,         1.0 / 24,
    1.0 / 120,     1.0 / 720,      1.0 / 5040,      1.0 / 40320,     1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};

/* log(2) is split so that n * LOG2_HIGH is exact. */
#define T float
#define BITS int32_t
#define FRACTION_BITS 23
#define UNDERFLOWS_BELOW -87.33f
#define LOG2_HIGH 0x1.62e4p-1f
#define LOG2_LOW 0x1.7f7d1cp-20f
#define DEGREE 7
#include "softmax_template.h"

#define T double
#define BITS int64_t
#define FRACTION_BITS 52
#define UNDERFLOWS_BELOW -708.39
#define LOG2_HIGH 0x1.62e42feep-1
#define LOG2_LOW 0x1.a39ef35793c76p-33
#define DEGREE 13
#include "softmax_template.h"
