/* Philox 4x32-10 (Salmon et al., 2011): four random words for each number of a block.
 *
 * The seed's first integer is the key, and its second is the upper half of the counter. Which
 * words an element gets depends only on its index, so any thread may compute any part.
 */
#ifndef WEIRFLOW_PHILOX_H
#define WEIRFLOW_PHILOX_H

#include "weirflow_simd.h"

#define FACTOR_A 0xD2511F53u
#define FACTOR_C 0xCD9E8D57u
#define KEY_STEP_LOW 0x9E3779B9u
#define KEY_STEP_HIGH 0xBB67AE85u

enum { TILE_WORDS = 1024 };

typedef struct { uint64_t key, stream; } seed_t;

static inline void philox(seed_t seed, uint64_t block, uint32_t *words) {
    uint32_t a = (uint32_t)block, b = (uint32_t)(block >> 32);
    uint32_t c = (uint32_t)seed.stream, d = (uint32_t)(seed.stream >> 32);
    uint32_t low = (uint32_t)seed.key, high = (uint32_t)(seed.key >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t p = (uint64_t)a * FACTOR_A, q = (uint64_t)c * FACTOR_C;
        a = (uint32_t)(q >> 32) ^ b ^ low;
        b = (uint32_t)q;
        c = (uint32_t)(p >> 32) ^ d ^ high;
        d = (uint32_t)p;
        low += KEY_STEP_LOW;
        high += KEY_STEP_HIGH;
    }
    words[0] = a, words[1] = b, words[2] = c, words[3] = d;
}

static inline uint64_t join(const uint32_t *words) { return words[0] | (uint64_t)words[1] << 32; }

/* In [0, 1), with every bit of the significand random. */
static inline float unit_float(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24f; }
static inline double unit_double(uint64_t bits) { return (double)(int64_t)(bits >> 11) * 0x1p-53; }

/* In [0, range). The bias is below range / 2^64. */
static inline uint64_t below(uint64_t bits, uint64_t range) {
    return (uint64_t)((unsigned __int128)bits * range >> 64);
}

static inline int check_seed(wf_context *c, int input) {
    const wf_tensor *seed = c->inputs[input];
    WF_REQUIRE(c, seed->rank == 1 && seed->count == 2,
               "The seed must have shape [2], but has shape %s.", WF_SHAPE(seed));
    return WF_OK;
}

static inline seed_t read_seed(const wf_tensor *seed) {
    return (seed_t){(uint64_t)wf_index(seed->data, seed->dtype, 0),
                    (uint64_t)wf_index(seed->data, seed->dtype, 1)};
}

/* Size the output of a kernel whose inputs start with (shape, seed). */
int resize_draws(wf_context *c);

/* The loops that gain from vectors. All instruction sets give the same bits. */
typedef struct {
    void (*blocks)(seed_t seed, uint64_t first, int count, uint32_t *words);
    void (*normal_pairs)(const uint32_t *words, int pairs, float *out);
} random_loops;
WF_SIMD_DECLARE(const random_loops, loops);

extern const wf_kernel uniform, normal, truncated_normal, uniform_int, full_int;
extern const wf_kernel multinomial, permutation, gamma_draws, poisson_draws, binomial_draws;

#endif
