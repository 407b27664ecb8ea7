/* Copying b into the panels that the tiles read. */

INLINE void transpose_square(vector rows[LANES]) {
    const mask lane = lane_numbers();
    UNROLLED (int half = 1; half < LANES; half *= 2) {
        const mask crossing = ((lane & half) != 0) & (LANES - half);
        UNROLLED (int r = 0; r < LANES; r++)
            if (!(r & half)) {
                vector upper = rows[r], lower = rows[r + half];
                rows[r] = shuffle(upper, lower, lane + crossing);
                rows[r + half] = shuffle(upper, lower, lane + crossing + half);
            }
    }
}

/* From a b whose rows are contiguous. A few rows at a time, so that both sides are streams. */
static void pack_rows(const packing p) {
    const int64_t to_step = p.vectors * WF_VECTOR_BYTES, width = p.vectors * LANES;
    for (int64_t top = 0; top < p.depth; top += 8) {
        int64_t height = smaller(8, p.depth - top);
        char *panel = p.to + top * to_step;
        for (int64_t left = 0; left < p.columns; left += width, panel += p.to_panel)
            for (int64_t j = left; j < smaller(left + width, p.columns); j += LANES) {
                const char *from = p.from + top * p.from_step + j * ITEM;
                char *to = panel + (j - left) * ITEM;
                if (height == 8 && j + LANES <= p.columns) {
                    UNROLLED (int k = 0; k < 8; k++)
                        store(to + k * to_step, load(from + k * p.from_step));
                } else {
                    int64_t count = smaller(LANES, p.columns - j);
                    for (int64_t k = 0; k < height; k++)
                        store(to + k * to_step, load_first(from + k * p.from_step, count));
                }
            }
    }
}

/* Up to one vector's worth of columns, from any other b. */
static void pack_columns(const packing *p, const char *from, char *to, int64_t columns) {
    const int64_t to_step = p->vectors * WF_VECTOR_BYTES, stride = p->from_column;
    const int64_t depth = p->depth, step = p->from_step;
    int64_t k = 0;
    for (; step == ITEM && k + LANES <= depth; k += LANES) {
        vector square[LANES];
        UNROLLED (int r = 0; r < LANES; r++)
            square[r] = r < columns ? load(from + r * stride + k * ITEM) : splat(0);
        transpose_square(square);
        UNROLLED (int r = 0; r < LANES; r++) store(to + (k + r) * to_step, square[r]);
    }
    if (step == ITEM && columns == LANES && depth - k > 2) {
        vector square[LANES];
        UNROLLED (int r = 0; r < LANES; r++)
            square[r] = load_first(from + r * stride + k * ITEM, depth - k);
        transpose_square(square);
        UNROLLED (int r = 0; r < LANES - 1; r++)
            if (k + r < depth) store(to + (k + r) * to_step, square[r]);
        return;
    }
    for (; k < depth; k++) {
        store(to + k * to_step, splat(0));
        for (int64_t j = 0; j < columns; j++)
            ((real *)(to + k * to_step))[j] = load_real(from + j * stride + k * step);
    }
}

static void pack_panels(const packing *p) {
    if (p->from_column == ITEM) {
        pack_rows(*p);
        return;
    }
    const int64_t width = p->vectors * LANES;
    char *panel = p->to;
    for (int64_t left = 0; left < p->columns; left += width, panel += p->to_panel)
        for (int64_t j = left; j < smaller(left + width, p->columns); j += LANES)
            pack_columns(p, p->from + j * p->from_column, panel + (j - left) * ITEM,
                         smaller(LANES, p->columns - j));
}
