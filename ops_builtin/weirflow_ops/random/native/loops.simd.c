/* Blocks of random words, and Box-Muller in float32, written so that they vectorise. */
#include <math.h>
#include <string.h>

#include "philox.h"

static void blocks(seed_t seed, uint64_t first, int count, uint32_t *restrict words) {
    for (int i = 0; i < count; i++) philox(seed, first + (uint64_t)i, words + 4 * i);
}

/* For normal x > 0: x = m 2^e with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
static inline float logarithm(float x) {
    int32_t bits;
    memcpy(&bits, &x, 4);
    int32_t exponent = (bits - 0x3F3504F3) >> 23;
    bits -= exponent * (1 << 23);
    memcpy(&x, &bits, 4);
    float s = (x - 1) / (x + 1), t = s * s;
    float series = 2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7 + t * (2.f / 9))));
    return (float)exponent * 0.69314718f + s * series;
}

/* The first word gives the radius. Of the second, the top 24 bits give an angle within 45
 * degrees of the x axis, and the lowest two say which quarter of the circle it belongs to. */
static void normal_pairs(const uint32_t *restrict words, int pairs, float *restrict out) {
    for (int i = 0; i < pairs; i++) {
        uint32_t first = words[2 * i], second = words[2 * i + 1];
        float radius = sqrtf(-2 * logarithm(((float)(int32_t)(first >> 1) + 0.5f) * 0x1p-31f));
        float a = (unit_float(second) - 0.5f) * 1.57079633f, t = a * a;
        float sine = a + a * t * (-1.f / 6 + t * (1.f / 120 + t * (-1.f / 5040 + t / 362880)));
        float cosine = 1 + t * (-0.5f + t * (1.f / 24 + t * (-1.f / 720 + t * (1.f / 40320))));
        radius = second & 2 ? -radius : radius;
        out[2 * i] = radius * (second & 1 ? sine : cosine);
        out[2 * i + 1] = radius * (second & 1 ? cosine : sine);
    }
}

const random_loops WF_SIMD(loops) = {blocks, normal_pairs};
