/* One source for every instruction set, for the kernels that ship with weirflow.
 *
 * The build compiles each `*.simd.c` once for each instruction set of the platform. Such a file
 * names what it exports WF_SIMD(name), and writes its loops over vectors of WF_VECTOR_BYTES.
 * An ordinary file declares them with WF_SIMD_DECLARE and picks one with WF_SIMD_PICK.
 */
#ifndef WEIRFLOW_SIMD_H
#define WEIRFLOW_SIMD_H

#include "weirflow.h"

#if defined(WF_BUILD_AVX512)
#define WF_SIMD(name) name##_avx512
#define WF_VECTOR_BYTES 64
#elif defined(WF_BUILD_AVX2)
#define WF_SIMD(name) name##_avx2
#define WF_VECTOR_BYTES 32
#else
#define WF_SIMD(name) name##_base
#define WF_VECTOR_BYTES 16
#endif

/* `type` is a struct of function pointers, or a function type. WF_SIMD_PICK gives an address. */
#if defined(__x86_64__)
#define WF_SIMD_DECLARE(type, name) extern type name##_base, name##_avx2, name##_avx512
#define WF_SIMD_PICK(isa, name) \
    ((isa) == WF_ISA_AVX512 ? &name##_avx512 : (isa) == WF_ISA_AVX2 ? &name##_avx2 : &name##_base)
#else
#define WF_SIMD_DECLARE(type, name) extern type name##_base
#define WF_SIMD_PICK(isa, name) ((void)(isa), &name##_base)
#endif

#endif
