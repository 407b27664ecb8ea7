/* The loops over a block. Each keeps a tile of the result in registers. */

INLINE void add_addend(const block *p, int64_t i, int64_t j, int64_t tail,
                       vector sums[][MAX_TILE_VECTORS], const int R, const int V) {
    UNROLLED (int r = 0; r < R; r++) {
        const char *at = p->at.addend + j * ITEM + (p->c_rows[i + r] & p->addend_mask);
        UNROLLED (int v = 0; v < V; v++, at += WF_VECTOR_BYTES)
            sums[r][v] += v < V - 1 || tail == LANES ? load(at) : load_first(at, tail);
    }
}

/* Add the addend to a tile, activate it and store it. Its last vector has `tail` lanes. */
INLINE void finish_tile(const block *p, int64_t i, int64_t j, int64_t tail,
                        vector sums[][MAX_TILE_VECTORS], const int R, const int V) {
    if (p->at.addend && tail == LANES) add_addend(p, i, j, LANES, sums, R, V);
    else if (p->at.addend) add_addend(p, i, j, tail, sums, R, V);
    if (p->activation) {
        vector ceiling = splat(ceiling_of(p->activation));
        EACH(R, V) sums[r][v] = clamp(sums[r][v], ceiling);
    }
    const int64_t *c_rows = p->c_rows + i;
    char *c = p->at.c + j * ITEM;
    if (tail == LANES) {
        EACH(R, V) store(c + c_rows[r] + v * WF_VECTOR_BYTES, sums[r][v]);
        return;
    }
    EACH(R, V - 1) store(c + c_rows[r] + v * WF_VECTOR_BYTES, sums[r][v]);
    vector last[MAX_TILE_ROWS];
    UNROLLED (int r = 0; r < R; r++) last[r] = sums[r][V - 1];
    store_tails(c + (V - 1) * WF_VECTOR_BYTES, c_rows, last, R, tail);
}

/* ---- Tiles of R rows and V vectors ---- */

#define WIDEST (REGISTERS / 8)
#define STREAMS (REGISTERS / 16) /* as many prefetches as the widest tile has time for */
#define STEPS_AHEAD 6            /* how early the wide tiles fetch a row of b into L1 */

/* Memory that a tile fetches into L2 for later tiles: streams of `pace` bytes for each k. In a
 * burst the prefetches would wait for each other, and the multiplications for them. */
typedef struct lookahead {
    const char *first, *second;
    int64_t pace;
} lookahead;

/* What the tile at row i of this panel, the `turn`th for these rows, should fetch. */
INLINE lookahead look_ahead(const block *p, int64_t i, int64_t panel, int64_t turn, const int R) {
    if (p->next_b) { /* Each tile fetches its share of the next panel. */
        bool is_last = (panel + 1) * p->vectors * LANES >= p->columns;
        const char *next = is_last ? p->next_b : p->at.b + (panel + 1) * p->b_panel;
        const int64_t share = divide_up(p->b_step, p->rows), pace = divide_up(R * share, STREAMS);
        next += i * share * p->depth;
        return (lookahead){next, next + pace * p->depth, pace};
    }
    const int64_t row = i + R + turn * STREAMS;
    if (turn * STREAMS >= R || row >= p->rows) return (lookahead){0};
    const char *a = p->at.a + p->a_depths[0];
    return (lookahead){a + p->a_rows[row], a + p->a_rows[row + 1], ITEM};
}

INLINE void add_products(const block *p, const char *const *rows, const char *b, lookahead ahead,
                         const int streams, const bool fetches_b, vector sums[][MAX_TILE_VECTORS],
                         const int R, const int V) {
    const int64_t step = p->b_step, *end = p->a_depths + p->depth;
    for (const int64_t *depth = p->a_depths; depth < end; depth++, b += step) {
        vector right[MAX_TILE_VECTORS];
        UNROLLED (int v = 0; v < V; v++) right[v] = load(b + v * WF_VECTOR_BYTES);
        if (fetches_b)
            UNROLLED (int at = 0; at < V * WF_VECTOR_BYTES; at += 64)
                __builtin_prefetch(b + STEPS_AHEAD * step + at);
        if (streams > 0) __builtin_prefetch(ahead.first += ahead.pace, 0, 2);
        if (streams > 1) __builtin_prefetch(ahead.second += ahead.pace, 0, 2);
        UNROLLED (int r = 0; r < R; r++) {
            vector left = splat(load_real(rows[r] + *depth));
            UNROLLED (int v = 0; v < V; v++) sums[r][v] = fma_vector(left, right[v], sums[r][v]);
        }
    }
}

INLINE void multiply_tile(const block *p, int64_t i, int64_t panel, int64_t turn, const int R,
                          const int V) {
    const int64_t j = panel * p->vectors * LANES;
    const char *b = p->at.b + panel * p->b_panel, *rows[MAX_TILE_ROWS];
    vector sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    UNROLLED (int r = 0; r < R; r++) {
        rows[r] = p->at.a + p->a_rows[i + r];
        UNROLLED (int v = 0; v < V; v++) sums[r][v] = splat(0);
    }
    /* A short sum is over before a prefetch could help. */
    if (p->depth >= 32)
        UNROLLED (int r = 0; r < R; r++)
            __builtin_prefetch(p->at.c + p->c_rows[i + r] + j * ITEM + V * WF_VECTOR_BYTES - 1, 1);
    const bool is_wide = R >= 4 && 2 * V > WIDEST;
    lookahead ahead = {0};
    if (R >= 4 && (p->next_b || p->is_a_far)) ahead = look_ahead(p, i, panel, turn, R);
    if (ahead.pace) add_products(p, rows, b, ahead, STREAMS, is_wide && STREAMS > 1, sums, R, V);
    else if (is_wide && p->is_b_in_l2) add_products(p, rows, b, ahead, 0, true, sums, R, V);
    else add_products(p, rows, b, ahead, 0, false, sums, R, V);
    finish_tile(p, i, j, smaller(LANES, p->columns - j - (V - 1) * LANES), sums, R, V);
}

/* Rows [top, bottom) of panels [first, end). Rows of a stay in L1 while the panels stream by. */
typedef void tile_function(const block *, int64_t top, int64_t bottom, int64_t first, int64_t end);

#define DEFINE_TILE(R, V)                                                                  \
    static void tile_##R##x##V(const block *p, int64_t top, int64_t bottom, int64_t first, \
                               int64_t end) {                                              \
        for (int64_t i = top; i < bottom; i += R)                                          \
            for (int64_t panel = first; panel < end; panel++)                              \
                multiply_tile(p, i, panel, panel - first, R, V);                           \
    }
#define LIST_TILE(R, V) [V][R] = tile_##R##x##V,

/* clang-format off */
#define COMMON_TILES(X) \
    X(1, 1) X(2, 1) X(4, 1) X(6, 1) X(8, 1) X(1, 2) X(2, 2) X(4, 2) X(5, 2) X(6, 2) \
    X(1, 3) X(2, 3) X(4, 3) X(1, 4) X(2, 4) X(1, 5) X(1, 6) X(1, 7) X(1, 8)
/* clang-format on */
#if REGISTERS == 32
#define TILES(X) COMMON_TILES(X) X(5, 3) X(6, 3) X(4, 4) X(5, 4) X(6, 4)
static const int heights[MAX_TILE_VECTORS + 1] = {0, 8, 6, 6, 6, 1, 1, 1, 1};
#else
#define TILES(X) COMMON_TILES(X)
static const int heights[MAX_TILE_VECTORS + 1] = {0, 8, 6, 4, 2, 1, 1, 1, 1};
#endif

TILES(DEFINE_TILE)
static tile_function *const tile_of[MAX_TILE_VECTORS + 1][MAX_TILE_ROWS + 1] = {TILES(LIST_TILE)};

static void multiply_panels(const block *p, int vectors, int64_t first, int64_t end) {
    int height = heights[vectors];
    int64_t rest = (uint32_t)p->rows % height, top = p->rows - rest;
    int64_t fives = 5 * (6 - rest); /* rows in tiles of 5, which leave whole tiles of 6 */
    if (height == 6 && rest && fives <= p->rows) {
        if (fives < p->rows) tile_of[vectors][6](p, 0, p->rows - fives, first, end);
        tile_of[vectors][5](p, p->rows - fives, p->rows, first, end);
        return;
    }
    if (height == 6 && top && rest && rest <= 2) { /* Two tiles of 4 keep more sums in flight. */
        top -= 6;
        rest = 4;
    }
    if (top) tile_of[vectors][height](p, 0, top, first, end);
    if (rest) tile_of[vectors][rest == 1 ? 1 : rest + rest % 2](p, top, p->rows, first, end);
}

static void multiply_tiles(const block *p) {
    uint32_t vectors = divide_up(p->columns, LANES);
    int64_t panels = vectors / p->vectors, rest = vectors % p->vectors;
    /* A b that comes from afar goes panel by panel, which gives the next one time to arrive. */
    int64_t together = p->next_b ? 1 : panels;
    for (int64_t first = 0; first < panels; first += together)
        multiply_panels(p, p->vectors, first, first + together);
    if (rest) multiply_panels(p, rest, panels, panels + 1);
}

/* ---- Dot products, for a matrix and a few vectors ---- */

#define DOTS 4

INLINE void dot_several(const char *const several[DOTS], const char *one, int64_t depth,
                        real results[DOTS]) {
    vector sums[DOTS][2] = {0};
    int64_t k = 0;
    for (; k + 2 * LANES <= depth; k += 2 * LANES)
        UNROLLED (int v = 0; v < 2; v++) {
            int64_t at = (k + v * LANES) * ITEM;
            UNROLLED (int r = 0; r < DOTS; r++)
                sums[r][v] = fma_vector(load(several[r] + at), load(one + at), sums[r][v]);
        }
    for (; k < depth; k += LANES) {
        int64_t count = smaller(LANES, depth - k);
        vector right = load_first(one + k * ITEM, count);
        UNROLLED (int r = 0; r < DOTS; r++)
            sums[r][0] = fma_vector(load_first(several[r] + k * ITEM, count), right, sums[r][0]);
    }
    UNROLLED (int r = 0; r < DOTS; r++) results[r] = sum_lanes(sums[r][0] + sums[r][1]);
}

INLINE void finish_element(const block *p, int64_t i, int64_t j, real sum) {
    if (p->at.addend) sum += load_real(p->at.addend + (p->c_rows[i] & p->addend_mask) + j * ITEM);
    *(real *)(p->at.c + p->c_rows[i] + j * ITEM) = activate(sum, p->activation);
}

static void multiply_dots(const block *p) {
    const char *a = p->at.a + p->a_depths[0], *b = p->at.b, *several[DOTS];
    real sums[DOTS];
    if (p->rows >= p->columns) {
        for (int64_t i = 0; i < p->rows; i += DOTS)
            for (int64_t j = 0; j < p->columns; j++) {
                UNROLLED (int r = 0; r < DOTS; r++) several[r] = a + p->a_rows[i + r];
                dot_several(several, b + j * p->b_panel, p->depth, sums);
                for (int r = 0; r < smaller(DOTS, p->rows - i); r++)
                    finish_element(p, i + r, j, sums[r]);
            }
        return;
    }
    for (int64_t j = 0; j < p->columns; j += DOTS)
        for (int64_t i = 0; i < p->rows; i++) {
            UNROLLED (int r = 0; r < DOTS; r++)
                several[r] = b + smaller(j + r, p->columns - 1) * p->b_panel;
            dot_several(several, a + p->a_rows[i], p->depth, sums);
            for (int r = 0; r < smaller(DOTS, p->columns - j); r++)
                finish_element(p, i, j + r, sums[r]);
        }
}

/* ---- Channel by channel, in panels of one vector ---- */

INLINE void channel_tile(const block *p, int64_t i, int64_t j, int64_t tail, const bool is_whole) {
    vector sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    const char *rows[MAX_TILE_ROWS], *b = p->at.b + j / LANES * p->b_panel;
    UNROLLED (int r = 0; r < MAX_TILE_ROWS; r++) {
        rows[r] = p->at.a + p->a_rows[i + r] + j * ITEM;
        sums[r][0] = splat(0);
    }
    for (int64_t k = 0; k < p->depth; k++, b += p->b_step)
        UNROLLED (int r = 0; r < MAX_TILE_ROWS; r++) {
            const char *at = rows[r] + p->a_depths[k];
            vector left = is_whole ? load(at) : load_first(at, tail);
            sums[r][0] = fma_vector(left, load(b), sums[r][0]);
        }
    finish_tile(p, i, j, tail, sums, MAX_TILE_ROWS, 1);
}

static void multiply_channels(const block *p) {
    for (int64_t i = 0; i < p->rows; i += MAX_TILE_ROWS) {
        int64_t j = 0;
        for (; j + LANES <= p->columns; j += LANES) channel_tile(p, i, j, LANES, true);
        if (j < p->columns) channel_tile(p, i, j, p->columns - j, false);
    }
}
