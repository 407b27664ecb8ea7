#include "bytes.h"

#if defined(WF_BUILD_AVX512) /* The kernel picks these loops only where the processor has VNNI. */
#define TARGET __attribute__((target("avx512vnni")))
#define ROWS 6
#define VECTORS 4
#else
#define TARGET
#define ROWS 4
#define VECTORS 2
#endif

#define INLINE static inline TARGET __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8") for
#define LANES (WF_VECTOR_BYTES / 4)
#define WIDTH (VECTORS * LANES)

/* Unsigned, so that sums wrap. */
typedef uint32_t words __attribute__((vector_size(WF_VECTOR_BYTES), aligned(4), may_alias));
typedef int16_t halves __attribute__((vector_size(WF_VECTOR_BYTES)));

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(WF_BUILD_AVX512)
INLINE words add_quads(words sums, words a, words b) {
    return (words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}
#else
/* Each lane is the sum of the products of its two halves. */
INLINE words multiply_pairs(halves a, halves b) {
#if defined(WF_BUILD_AVX2)
    return (words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined(__aarch64__)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (words)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    words sums;
    UNROLLED (int i = 0; i < LANES; i++)
        sums[i] = a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
    return sums;
#endif
}

INLINE words add_quads(words sums, words a, words b) {
    halves even = (halves)(b << 8) >> 8, odd = (halves)b >> 8;
    return sums + multiply_pairs((halves)(a & 0xff00ff), even) +
           multiply_pairs((halves)(a >> 8 & 0xff00ff), odd);
}
#endif

/* `count` bytes, at most four, from k on in each row of a. */
INLINE void add_step(const uint8_t *const *rows, int64_t k, int64_t count, const words *b,
                     words sums[][VECTORS], const int R) {
    UNROLLED (int r = 0; r < R; r++) {
        uint32_t quad = 0;
        memcpy(&quad, rows[r] + k, count);
        UNROLLED (int v = 0; v < VECTORS; v++)
            sums[r][v] = add_quads(sums[r][v], quad + (words){0}, b[v]);
    }
}

/* Each tile fetches its share of the next panel, `pace` bytes for each quad. */
INLINE void multiply_tile(const byte_block *p, int64_t i, const char *ahead, int64_t pace,
                          const int R) {
    words sums[ROWS][VECTORS];
    const uint8_t *rows[ROWS];
    const words *b = (const words *)p->panel;
    const int64_t whole = p->depth & ~3;
    UNROLLED (int r = 0; r < R; r++) {
        rows[r] = p->a + (i + r) * p->depth;
        UNROLLED (int v = 0; v < VECTORS; v++) sums[r][v] = (words){0};
    }
    for (int64_t k = 0; k < whole; k += 4, b += VECTORS, ahead += pace) {
        __builtin_prefetch(ahead, 0, 2);
        add_step(rows, k, 4, b, sums, R);
    }
    words done[ROWS][VECTORS];
    UNROLLED (int r = 0; r < R; r++)
        UNROLLED (int v = 0; v < VECTORS; v++) done[r][v] = sums[r][v];
    for (int r = 0; r < R; r++) {
        if (whole < p->depth) add_step(rows + r, whole, p->depth - whole, b, done + r, 1);
        int32_t *c = p->c + (i + r) * p->c_row;
        if (p->columns == WIDTH) memcpy(c, done[r], sizeof done[r]);
        else memcpy(c, done[r], p->columns * sizeof *c);
    }
}

static TARGET void multiply(const byte_block *p) {
    const int64_t quads = divide_up(p->depth, 4);
    const int64_t pace = smaller(64, divide_up(4 * WIDTH * ROWS, p->rows));
    const char *ahead = p->panel + quads * 4 * WIDTH;
    int64_t i = 0;
    for (; i + ROWS <= p->rows; i += ROWS, ahead += quads * pace)
        multiply_tile(p, i, ahead, pace, ROWS);
    for (; i + 2 <= p->rows; i += 2) multiply_tile(p, i, p->panel, 0, 2);
    if (i < p->rows) multiply_tile(p, i, p->panel, 0, 1);
}

static void pack(const int8_t *b, int64_t depth, int64_t columns, int64_t b_row, char *panel) {
    for (int64_t k = 0; k < depth; k += 4, panel += 4 * WIDTH) {
        int8_t lines[4][WIDTH] = {{0}};
        for (int line = 0; line < smaller(4, depth - k); line++)
            memcpy(lines[line], b + (k + line) * b_row, columns);
        for (int j = 0; j < WIDTH; j++)
            UNROLLED (int line = 0; line < 4; line++) panel[4 * j + line] = lines[line][j];
    }
}

const byte_loops WF_SIMD(loops_of_bytes) = {WIDTH, pack, multiply};
