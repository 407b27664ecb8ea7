/* Products too small for tables and panels to pay. They keep the promise of SMALL_PRODUCT. */

static __attribute__((noinline)) void activate_all(const small_product *p, char *c) {
    for (int64_t i = 0, count = p->rows * p->columns; i < count; i += LANES) {
        int64_t lanes = smaller(LANES, count - i);
        vector value = clamp(load_first(c + i * ITEM, lanes), splat(ceiling_of(p->activation)));
        store_first(c + i * ITEM, value, lanes);
    }
}

/* A product whose result is covered exactly by tiles of R rows and V values of `type`. */
#define DEFINE_SMALL(type, R, V)                                                                \
    static void small_##type##_##R##x##V(const small_product *p, const char *a, const char *b,  \
                                         const char *addend, char *c) {                         \
        const int64_t apart = sizeof(type) == ITEM ? p->b_column : (int64_t)sizeof(type);       \
        int64_t i = 0;                                                                          \
        do {                                                                                    \
            int64_t j = 0;                                                                      \
            do {                                                                                \
                type sums[R][V] = {0};                                                          \
                const char *left = a + i * p->a_row, *right = b + j * p->b_column;              \
                for (int64_t k = p->depth; k > 0; k--, left += p->a_step, right += p->b_step)   \
                    EACH(R, V) sums[r][v] =                                                     \
                        fma_##type(SPLAT(type, load_real(left + r * p->a_row)),                 \
                                   *(const type *)(right + v * apart), sums[r][v]);             \
                if (addend)                                                                     \
                    EACH(R, V) sums[r][v] +=                                                    \
                        ((const type *)(addend + (i + r) * p->addend_row + j * ITEM))[v];       \
                const int64_t c_row = p->c_row;                                                 \
                EACH(R, V)((type *)(c + (i + r) * c_row + j * ITEM))[v] = sums[r][v];           \
            } while ((j += V * sizeof(type) / ITEM) < p->columns);                              \
        } while ((i += R) < p->rows);                                                           \
        if (p->activation) activate_all(p, c);                                                  \
    }
#define LIST_SMALL(type, R, V) [R][V] = small_##type##_##R##x##V,

#define SMALL_COLUMNS(X, type) X(type, 1, 1) X(type, 2, 1) X(type, 4, 1)
#define SMALL_TILES(X, type) \
    SMALL_COLUMNS(X, type)   \
    X(type, 1, 2) X(type, 2, 2) X(type, 4, 2) X(type, 1, 4) X(type, 2, 4) X(type, 1, 8)

typedef small_function *const small_table[4 + 1][8 + 1];

SMALL_TILES(DEFINE_SMALL, real)
static small_table real_tiles = {SMALL_TILES(LIST_SMALL, real)};
#if HAS_FMA
SMALL_TILES(DEFINE_SMALL, vector)
SMALL_COLUMNS(DEFINE_SMALL, narrow)
static small_table vector_tiles = {SMALL_TILES(LIST_SMALL, vector)};
static small_table narrow_tiles = {SMALL_COLUMNS(LIST_SMALL, narrow)};
#endif

/* How many elements the widest usable type holds. */
static int64_t small_width(const small_product *p) {
    if (!HAS_FMA || p->b_column != ITEM) return 1;
    return p->columns >= LANES ? LANES : p->columns >= 16 / ITEM ? 16 / ITEM : 1;
}

static small_function multiply_ragged;

static small_function *choose_small(const small_product *p) {
    int64_t width = small_width(p), across = p->columns >> __builtin_ctzll(width);
    if (p->columns & (width - 1) || (p->rows > 4 && p->rows % 4)) return multiply_ragged;
    int height = p->rows % 4 == 0 ? 4 : p->rows == 2 ? 2 : 1;
    int values = smaller(across & -across, height == 4 ? 2 : height == 2 ? 4 : 8);
#if HAS_FMA
    if (width == LANES) return vector_tiles[height][values];
    if (width > 1) return narrow_tiles[height][1];
#endif
    return real_tiles[height][values];
}

/* Cut off the last columns, or else the last rows, that no tile fits. */
static void multiply_ragged(const small_product *p, const char *a, const char *b,
                            const char *addend, char *c) {
    int64_t j = p->columns & -small_width(p), i = 0;
    small_product body = *p, rest = *p;
    if (j < p->columns) {
        body.columns = j, rest.columns -= j;
    } else {
        j = 0, i = p->rows & -4;
        body.rows = i, rest.rows -= i;
    }
    body.activation = rest.activation = NO_ACTIVATION;
    choose_small(&body)(&body, a, b, addend, c);
    choose_small(&rest)(&rest, a + i * p->a_row, b + j * ITEM,
                        addend ? addend + i * p->addend_row + j * ITEM : NULL,
                        c + i * p->c_row + j * ITEM);
    if (p->activation) activate_all(p, c);
}
