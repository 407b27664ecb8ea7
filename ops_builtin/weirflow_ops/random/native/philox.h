/* Philox 4x32-10 (Salmon et al., 2011): four random words for each number of a block.
 *
 * The seed's first integer is the key, and its second is the upper half of the counter. Which
 * words an element gets depends only on its index, so any thread may compute any part.
 *
 * The GPU's kernels include this too, so it is both C and C++, and there it includes nothing.
 */
#ifndef WEIRFLOW_PHILOX_H
#define WEIRFLOW_PHILOX_H

#ifndef WF_DEVICE
#include <math.h>
#include <stdint.h>
#include <string.h>
#define WF_DEVICE static inline
#define __umul64hi(a, b) ((uint64_t)((unsigned __int128)(a) * (b) >> 64))
#endif

#define FACTOR_A 0xD2511F53u
#define FACTOR_C 0xCD9E8D57u
#define KEY_STEP_LOW 0x9E3779B9u
#define KEY_STEP_HIGH 0xBB67AE85u
#define TWO_PI 6.283185307179586

typedef struct { uint64_t key, stream; } seed_t;

WF_DEVICE void philox(seed_t seed, uint64_t block, uint32_t *words) {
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

WF_DEVICE uint64_t join(const uint32_t *words) { return words[0] | (uint64_t)words[1] << 32; }

/* In [0, 1), with every bit of the significand random. */
WF_DEVICE float unit_float(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24f; }
WF_DEVICE double unit_double(uint64_t bits) { return (double)(int64_t)(bits >> 11) * 0x1p-53; }

/* In [0, range). The bias is below range / 2^64. */
WF_DEVICE uint64_t below(uint64_t bits, uint64_t range) { return __umul64hi(bits, range); }

/* `below` from the 128 bits of four words, so that even the widest range has no bias to speak of. */
WF_DEVICE uint64_t finely_below(const uint32_t *words, uint64_t range) {
    const uint64_t upper = join(words + 2), fraction = upper * range;
    return below(upper, range) + (fraction + below(join(words), range) < fraction);
}

/* The block of an element's own for one more attempt, far beyond those of any tensor. */
WF_DEVICE uint64_t spare_block(uint64_t index, uint64_t attempt) { return (attempt << 48) + index; }

/* For normal x > 0: x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
WF_DEVICE float logarithm(float x) {
    int32_t bits;
    memcpy(&bits, &x, 4);
    int32_t exponent = (bits - 0x3F3504F3) >> 23;
    bits -= exponent * (1 << 23);
    memcpy(&x, &bits, 4);
    float s = (x - 1) / (x + 1), t = s * s;
    float series = 2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7 + t * (2.f / 9))));
    return (float)exponent * 0.69314718f + s * series;
}

/* Box-Muller. The first word gives the radius. Of the second, the top 24 bits give an angle within
 * 45 degrees of the x axis, and the lowest two say which quarter of the circle it belongs to. */
WF_DEVICE void normal_float_pair(const uint32_t *words, float *out) {
    uint32_t first = words[0], second = words[1];
    float radius = sqrtf(-2 * logarithm(((float)(int32_t)(first >> 1) + 0.5f) * 0x1p-31f));
    float a = (unit_float(second) - 0.5f) * 1.57079633f, t = a * a;
    float sine = a + a * t * (-1.f / 6 + t * (1.f / 120 + t * (-1.f / 5040 + t / 362880)));
    float cosine = 1 + t * (-0.5f + t * (1.f / 24 + t * (-1.f / 720 + t * (1.f / 40320))));
    radius = second & 2 ? -radius : radius;
    out[0] = radius * (second & 1 ? sine : cosine);
    out[1] = radius * (second & 1 ? cosine : sine);
}

/* Box-Muller from four words. */
WF_DEVICE void normal_double_pair(const uint32_t *words, double *out) {
    double radius = sqrt(-2 * log(1 - unit_double(join(words))));
    double angle = TWO_PI * unit_double(join(words + 2));
    out[0] = radius * cos(angle), out[1] = radius * sin(angle);
}

#endif
