/* Instantiates softmax_template.h for float32 and float64. */
#include "../../exponential.h"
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

#define T float
#define BITS int32_t
#include "softmax_template.h"

#define T double
#define BITS int64_t
#include "softmax_template.h"
