/* What the templates of this folder share. Each is included with an element type T, and BITS, the
 * signed integer of the same size. */
#ifndef NN_VECTORS_H
#define NN_VECTORS_H

#include "weirflow_simd.h"

#define INLINE static inline __attribute__((always_inline))
#define PASTE_(a, b) a##_##b
#define PASTE(a, b) PASTE_(a, b)
#define VECTOR_OF(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))

/* Lanes of `yes` where `mask` is set, and of `no` elsewhere; OF(name) names the types. */
#define SELECT(where, yes, no) \
    ((OF(vector))(((OF(mask))(where) & (OF(mask))(yes)) | (~(OF(mask))(where) & (OF(mask))(no))))

#endif
