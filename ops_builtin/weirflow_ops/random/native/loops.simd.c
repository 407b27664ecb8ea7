/* Blocks of random words, and Box-Muller in float32, written so that they vectorise. */
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "kernels.h"

/* Each word lies in the low half of a lane. What is in the high half is ignored. */
typedef uint64_t lanes __attribute__((vector_size(WF_VECTOR_BYTES)));
enum { LANES = WF_VECTOR_BYTES / 8, BATCH = 2 };

/* Compilers do not see that this is one instruction. */
static inline lanes multiply_low_halves(lanes x, uint32_t factor) {
    lanes y = (lanes){0} + factor;
#if defined(WF_BUILD_AVX512)
    return (lanes)_mm512_mul_epu32((__m512i)x, (__m512i)y);
#elif defined(WF_BUILD_AVX2)
    return (lanes)_mm256_mul_epu32((__m256i)x, (__m256i)y);
#elif defined(__x86_64__)
    return (lanes)_mm_mul_epu32((__m128i)x, (__m128i)y);
#else
    return (x & 0xFFFFFFFFu) * y;
#endif
}

/* `philox` for BATCH vectors of blocks side by side, which hides the latency of its rounds. */
static inline void many_blocks(seed_t seed, uint64_t first, uint32_t *restrict words) {
    lanes a[BATCH], b[BATCH], c[BATCH], d[BATCH], steps;
    for (int lane = 0; lane < LANES; lane++) steps[lane] = (uint64_t)lane;
    for (int v = 0; v < BATCH; v++) {
        a[v] = steps + (first + (uint64_t)v * LANES), b[v] = a[v] >> 32;
        c[v] = (lanes){0} + seed.stream, d[v] = c[v] >> 32;
    }
    uint64_t low = seed.key, high = seed.key >> 32;
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++, low += KEY_STEP_LOW, high += KEY_STEP_HIGH)
        for (int v = 0; v < BATCH; v++) {
            lanes p = multiply_low_halves(a[v], FACTOR_A), q = multiply_low_halves(c[v], FACTOR_C);
            a[v] = (q >> 32) ^ (b[v] ^ low), b[v] = q;
            c[v] = (p >> 32) ^ (d[v] ^ high), d[v] = p;
        }
    for (int v = 0; v < BATCH; v++) {
        lanes front = (a[v] & 0xFFFFFFFFu) | b[v] << 32, back = (c[v] & 0xFFFFFFFFu) | d[v] << 32;
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t block[2] = {front[lane], back[lane]}; /* little-endian */
            memcpy(words + 4 * (v * LANES + lane), block, sizeof block);
        }
    }
}

static void blocks(seed_t seed, uint64_t first, int count, uint32_t *restrict words) {
    int64_t i = 0;
    for (; i + BATCH * LANES <= count; i += BATCH * LANES)
        many_blocks(seed, first + (uint64_t)i, words + 4 * i);
    for (; i < count; i++) philox(seed, first + (uint64_t)i, words + 4 * i);
}

static void normal_pairs(const uint32_t *restrict words, int pairs, float *restrict out) {
    for (int64_t i = 0; i < pairs; i++) normal_float_pair(words + 2 * i, out + 2 * i);
}

const random_loops WF_SIMD(loops) = {blocks, normal_pairs};
