/* Products too small for tables and panels to pay. They keep the promise of SMALL_PRODUCT. */

/* Defines name(), which computes columns [j, end) of the result, a `type` at a time. */
#define DEFINE_STRIP(name, type, fused)                                                         \
    INLINE void name##_tile(const small_product *p, const char *a, const char *b,               \
                            const char *addend, char *c, int64_t i, int64_t j, const int R,     \
                            const int V) {                                                      \
        type sums[4][4];                                                                        \
        UNROLLED (int r = 0; r < R; r++)                                                        \
            UNROLLED (int v = 0; v < V; v++) sums[r][v] = (type){0};                            \
        a += i * p->a_row, b += j * p->b_column;                                                \
        for (int64_t k = p->depth; k > 0; k--, a += p->a_step, b += p->b_step)                  \
            UNROLLED (int r = 0; r < R; r++) {                                                  \
                type left = SPLAT(type, load_real(a + r * p->a_row));                           \
                UNROLLED (int v = 0; v < V; v++)                                                \
                    sums[r][v] = fused(left, ((const type *)b)[v], sums[r][v]);                 \
            }                                                                                   \
        if (addend)                                                                             \
            UNROLLED (int r = 0; r < R; r++) {                                                  \
                const type *row = (const type *)(addend + (i + r) * p->addend_row + j * ITEM);  \
                UNROLLED (int v = 0; v < V; v++) sums[r][v] += row[v];                          \
            }                                                                                   \
        const int64_t columns = p->columns;                                                     \
        UNROLLED (int r = 0; r < R; r++) {                                                      \
            type *row = (type *)(c + ((i + r) * columns + j) * ITEM);                           \
            UNROLLED (int v = 0; v < V; v++) row[v] = sums[r][v];                               \
        }                                                                                       \
    }                                                                                           \
    static __attribute__((noinline)) void name(const small_product *p, const char *a,           \
                                               const char *b, const char *addend, char *c,      \
                                               int64_t j, int64_t end) {                        \
        const int64_t width = sizeof(type) / ITEM;                                              \
        for (; width > 1 && j + 4 * width <= end; j += 4 * width)                               \
            for (int64_t i = 0; i < p->rows; i++) name##_tile(p, a, b, addend, c, i, j, 1, 4);  \
        for (; j < end; j += width) {                                                           \
            int64_t i = 0;                                                                      \
            for (; i + 4 <= p->rows; i += 4) name##_tile(p, a, b, addend, c, i, j, 4, 1);       \
            for (; i < p->rows; i++) name##_tile(p, a, b, addend, c, i, j, 1, 1);               \
        }                                                                                       \
    }

DEFINE_STRIP(real_columns, real, fma_real)
#if HAS_FMA
DEFINE_STRIP(narrow_columns, narrow, fma_narrow)
DEFINE_STRIP(vector_columns, vector, fma_vector)
#endif

static __attribute__((noinline)) void activate_all(char *c, int64_t count, activation kind) {
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t lanes = smaller(LANES, count - i);
        vector value = clamp(load_first(c + i * ITEM, lanes), splat(ceiling_of(kind)));
        store_first(c + i * ITEM, value, lanes);
    }
}

static void multiply_small(const small_product *p, const char *a, const char *b,
                           const char *addend, char *c) {
    int64_t done = 0;
#if HAS_FMA
    if (p->b_column == ITEM) {
        int64_t wide = p->columns & -LANES;
        done = p->columns & -(16 / ITEM);
        if (wide) vector_columns(p, a, b, addend, c, 0, wide);
        if (wide < done) narrow_columns(p, a, b, addend, c, wide, done);
    }
#endif
    if (done < p->columns) real_columns(p, a, b, addend, c, done, p->columns);
    if (p->activation) activate_all(c, p->rows * p->columns, p->activation);
}
