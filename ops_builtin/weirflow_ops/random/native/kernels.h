/* What the CPU's random kernels share. */
#ifndef WEIRFLOW_RANDOM_KERNELS_H
#define WEIRFLOW_RANDOM_KERNELS_H

#include "philox.h"
#include "weirflow_simd.h"

enum { TILE_WORDS = 1024 };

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
