/* The three transforms of Winograd's F(2 x 2, 3 x 3), each a vector of channels at a time. */

/* Sums of squares start at one, so that they are never subnormal, which is slow. */
INLINE bool is_finite_sum(const vector sums[4]) {
    return sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) < INFINITY;
}

static bool is_filter_moderate(const char *at, int64_t count) {
    vector squares[4] = {splat(1), splat(1), splat(1), splat(1)};
    for (; count > 0; count -= 4 * LANES, at += 4 * WF_VECTOR_BYTES)
        UNROLLED (int v = 0; v < 4; v++) {
            int64_t lanes = larger(0, smaller(LANES, count - v * LANES));
            const char *from = at + v * WF_VECTOR_BYTES;
            vector scaled = 64 * (count >= 4 * LANES ? load(from) : load_first(from, lanes));
            squares[v] = fma_vector(scaled, scaled, squares[v]);
        }
    return is_finite_sum(squares);
}

static void transform_filter(char *points, int64_t apart) {
    for (char *at = points; at < points + apart; at += WF_VECTOR_BYTES) {
        vector rows[4][3];
        UNROLLED (int x = 0; x < 3; x++) {
            vector top = load(at + x * apart), bottom = load(at + (6 + x) * apart);
            vector middle = load(at + (3 + x) * apart);
            rows[0][x] = top;
            rows[1][x] = (top + bottom + middle) * (real)0.5;
            rows[2][x] = (top + bottom - middle) * (real)0.5;
            rows[3][x] = bottom;
        }
        UNROLLED (int y = 0; y < 4; y++) {
            const vector *row = rows[y];
            store(at + (4 * y) * apart, row[0]);
            store(at + (4 * y + 1) * apart, (row[0] + row[2] + row[1]) * (real)0.5);
            store(at + (4 * y + 2) * apart, (row[0] + row[2] - row[1]) * (real)0.5);
            store(at + (4 * y + 3) * apart, row[2]);
        }
    }
}

INLINE void transform_channels(const char *const pixels[16], int64_t at, int64_t count, char *to,
                               int64_t apart, vector squares[4]) {
    vector rows[4][4];
    UNROLLED (int y = 0; y < 4; y++) {
        vector row[4];
        UNROLLED (int x = 0; x < 4; x++) {
            const char *from = pixels[4 * y + x] + at;
            row[x] = count == LANES ? load(from) : load_first(from, count);
            squares[x] = fma_vector(row[x], row[x], squares[x]);
        }
        rows[y][0] = row[0] - row[2], rows[y][1] = row[1] + row[2];
        rows[y][2] = row[2] - row[1], rows[y][3] = row[1] - row[3];
    }
    UNROLLED (int x = 0; x < 4; x++, to += apart) {
        store(to + at, rows[0][x] - rows[2][x]);
        store(to + at + 4 * apart, rows[1][x] + rows[2][x]);
        store(to + at + 8 * apart, rows[2][x] - rows[1][x]);
        store(to + at + 12 * apart, rows[1][x] - rows[3][x]);
    }
}

static bool transform_input(const char *const pixels[16], int64_t channels, char *points,
                            int64_t apart) {
    vector squares[4] = {splat(1), splat(1), splat(1), splat(1)};
    int64_t j = 0;
    for (; j + LANES <= channels; j += LANES)
        transform_channels(pixels, j * ITEM, LANES, points, apart, squares);
    if (j < channels) transform_channels(pixels, j * ITEM, channels - j, points, apart, squares);
    return is_finite_sum(squares);
}

static void transform_output(const char *points, int64_t apart, int64_t channels, const char *bias,
                             activation kind, char *const pixels[4]) {
    const vector ceiling = splat(ceiling_of(kind));
    for (int64_t j = 0; j < channels; j += LANES) {
        const int64_t at = j * ITEM, count = smaller(LANES, channels - j);
        vector rows[4][2];
        UNROLLED (int y = 0; y < 4; y++) {
            const char *row = points + at + 4 * y * apart;
            vector second = load(row + apart), third = load(row + 2 * apart);
            rows[y][0] = load(row) + second + third;
            rows[y][1] = second - third - load(row + 3 * apart);
        }
        const vector offset = bias ? load_first(bias + at, count) : splat(0);
        vector results[4];
        UNROLLED (int x = 0; x < 2; x++) {
            results[x] = rows[0][x] + rows[1][x] + rows[2][x];
            results[2 + x] = rows[1][x] - rows[2][x] - rows[3][x];
        }
        UNROLLED (int i = 0; i < 4; i++) {
            vector result = results[i] + offset;
            if (kind) result = clamp(result, ceiling);
            if (pixels[i]) store_first(pixels[i] + at, result, count);
        }
    }
}
