/* Instantiates algorithms.h for float32 and float64. */
#include <math.h>
#include <string.h>

#include "routines.h"

#define INLINE static inline __attribute__((always_inline))

#define real float
#define TYPED(name) name##_float32
#include "algorithms.h"
#undef real
#undef TYPED

#define real double
#define TYPED(name) name##_float64
#include "algorithms.h"

#define TASKS(size, type)                                                                  \
    {inverse_##size##_##type,  solve_##size##_##type,       triangular_##size##_##type,    \
     cholesky_##size##_##type, determinant_##size##_##type, log_determinant_##size##_##type}
#define SIZES(type) \
    {{TASKS(0, type), TASKS(0, type), TASKS(2, type), TASKS(3, type), TASKS(4, type)}}

const routines WF_SIMD(float32_routines) = SIZES(float32);
const routines WF_SIMD(float64_routines) = SIZES(float64);
