/* The loops of loops.h for one dtype. The includer defines the element type T, the signed integer
 * BITS of the same size, and LOWEST, HIGHEST and LARGEST_FINITE. */

typedef T OF(vector) __attribute__((vector_size(WF_VECTOR_BYTES), aligned(1), may_alias));
typedef BITS OF(mask) __attribute__((vector_size(WF_VECTOR_BYTES), aligned(1), may_alias));

INLINE T OF(combine)(enum combiner how, T a, T b) {
    if (how == SUM) return a + b;
    if (how == PROD) return a * b;
    return ((how == MAX ? b > a : b < a) | (b != b)) ? b : a;
}

INLINE OF(vector) OF(select)(OF(mask) mask, OF(vector) yes, OF(vector) no) {
    return (OF(vector))((mask & (OF(mask))yes) | (~mask & (OF(mask))no));
}

INLINE OF(vector) OF(combine_vectors)(enum combiner how, OF(vector) a, OF(vector) b) {
    if (how == SUM) return a + b;
    if (how == PROD) return a * b;
    return OF(select)((OF(mask))((how == MAX ? b > a : b < a) | (b != b)), b, a);
}

INLINE T OF(in_order)(enum combiner how, const T *x, int64_t length, int64_t stride) {
    T total = x[0];
    for (int64_t i = 1; i < length; i++) total = OF(combine)(how, total, x[i * stride]);
    return total;
}

/* The same as in_order. Leaving NaNs to a second look spares extremes an unpredictable branch. */
INLINE T OF(short_row)(enum combiner how, const T *x, int64_t length, int64_t stride) {
    if (how == MAX || how == MIN) {
        T extreme = x[0], probe = 0;
        for (int64_t i = 1; i < length; i++) {
            T value = x[i * stride];
            extreme = (how == MAX ? value > extreme : value < extreme) ? value : extreme;
            probe += value;
        }
        if (probe == probe) return extreme;
    }
    return OF(in_order)(how, x, length, stride);
}

/* Element i goes to lane i % GROUP, and the lanes are then halved until one is left. The row's
 * end is read as one more whole group, less the lanes that have been seen. */
INLINE T OF(long_row)(enum combiner how, const T *x, int64_t length) {
    OF(vector) totals[VECTORS];
    for (int v = 0; v < VECTORS; v++) totals[v] = ((const OF(vector) *)x)[v];
    int64_t i = GROUP;
    for (; i + GROUP <= length; i += GROUP)
        for (int v = 0; v < VECTORS; v++)
            totals[v] = OF(combine_vectors)(how, totals[v], ((const OF(vector) *)(x + i))[v]);
    if (i < length) {
        const OF(vector) *last = (const OF(vector) *)(x + length - GROUP);
        const OF(mask) *unseen = (const OF(mask) *)(zeros_then_ones + (length - i) * sizeof(T));
        for (int v = 0; v < VECTORS; v++) {
            OF(vector) more = OF(combine_vectors)(how, totals[v], last[v]);
            totals[v] = OF(select)(unseen[v], more, totals[v]);
        }
    }
    _Pragma("GCC unroll 8") for (int half = VECTORS / 2; half; half /= 2)
        for (int v = 0; v < half; v++)
            totals[v] = OF(combine_vectors)(how, totals[v], totals[v + half]);
    OF(vector) total = totals[0];
    _Pragma("GCC unroll 8") for (int half = LANES / 2; half; half /= 2) {
        OF(vector) turned;
        _Pragma("GCC unroll 64") for (int k = 0; k < LANES; k++) turned[k] = total[k ^ half];
        total = OF(combine_vectors)(how, total, turned);
    }
    return total[0];
}

/* Each step of a sum waits for the last, so several rows advance together. */
INLINE void OF(short_rows)(enum combiner how, const T *restrict x, T *restrict y, int64_t rows,
                           int64_t length) {
    int64_t r = 0;
    for (; how == SUM && r + 8 <= rows; r += 8) {
        T totals[8];
        for (int k = 0; k < 8; k++) totals[k] = x[(r + k) * length];
        for (int64_t i = 1; i < length; i++)
            for (int k = 0; k < 8; k++) totals[k] += x[(r + k) * length + i];
        for (int k = 0; k < 8; k++) y[r + k] = totals[k];
    }
    for (; r < rows; r++) y[r] = OF(short_row)(how, x + r * length, length, 1);
}

INLINE void OF(rows)(enum combiner how, const T *restrict x, T *restrict y, int64_t rows,
                     int64_t length) {
    /* A length that the compiler knows lets it work on several rows at once. */
    if (length == 2)
        for (int64_t r = 0; r < rows; r++) y[r] = OF(in_order)(how, x + r * 2, 2, 1);
    else if (length == 3)
        for (int64_t r = 0; r < rows; r++) y[r] = OF(in_order)(how, x + r * 3, 3, 1);
    else if (length == 4)
        for (int64_t r = 0; r < rows; r++) y[r] = OF(in_order)(how, x + r * 4, 4, 1);
    else if (length <= SHORT_REDUCTION || length < GROUP) OF(short_rows)(how, x, y, rows, length);
    else
        for (int64_t r = 0; r < rows; r++) y[r] = OF(long_row)(how, x + r * length, length);
}

INLINE void OF(take_in)(enum combiner how, const T *restrict x, T *restrict y, int64_t width) {
    for (int64_t j = 0; j < width; j++) y[j] = OF(combine)(how, y[j], x[j]);
}

/* Each column in order. Going down a few rows at a time keeps reads close to memory order. */
INLINE void OF(plain_columns)(enum combiner how, const T *x, T *y, int64_t length, int64_t width,
                              int64_t stride) {
    int64_t whole = width / LANES * LANES;
    for (int64_t i = 1; i < length || i == 1; i += 8) {
        const T *so_far = i == 1 ? x : y;
        int64_t end = smaller(i + 8, length);
        for (int64_t j = 0; j < whole; j += LANES) {
            OF(vector) total = *(const OF(vector) *)(so_far + j);
            for (int64_t k = i; k < end; k++)
                total = OF(combine_vectors)(how, total, *(const OF(vector) *)(x + k * stride + j));
            *(OF(vector) *)(y + j) = total;
        }
    }
    if (whole == 0) {
        for (int64_t j = 0; j < width; j++) y[j] = OF(short_row)(how, x + j, length, stride);
    } else if (whole < width) { /* The last vector overlaps, and gives the same values again. */
        x += width - LANES;
        OF(vector) total = *(const OF(vector) *)x;
        for (int64_t k = 1; k < length; k++)
            total = OF(combine_vectors)(how, total, *(const OF(vector) *)(x + k * stride));
        *(OF(vector) *)(y + width - LANES) = total;
    }
}

INLINE void OF(columns)(enum combiner how, const T *x, T *y, int64_t length, int64_t width,
                        int64_t stride) {
    T folded[FOLDED_ROWS * NARROW_COLUMNS];
    if (stride < NARROW_COLUMNS && length >= 4 * FOLDED_ROWS) {
        int64_t wide = FOLDED_ROWS * width, whole = length / FOLDED_ROWS;
        OF(plain_columns)(how, x, folded, whole, wide, wide);
        OF(take_in)(how, x + whole * wide, folded, length % FOLDED_ROWS * width);
        x = folded, length = FOLDED_ROWS;
    }
    OF(plain_columns)(how, x, y, length, width, stride);
}

INLINE void OF(gather)(enum combiner how, const T *x, T *y, const int64_t *offsets,
                       int64_t length, int64_t width) {
    for (int64_t j = 0; j < width; j++) {
        T total = x[j];
        for (int64_t i = 1; i < length; i++) total = OF(combine)(how, total, x[offsets[i] + j]);
        y[j] = total;
    }
}

INLINE void OF(scatter)(enum combiner how, const T *x, T *y, const wf_tensor *ids, int64_t width) {
    for (int64_t i = 0; i < ids->count; i++) {
        int64_t id = wf_index(ids->data, ids->dtype, i);
        if (id < 0) continue;
        if (width == 1) y[id] = OF(combine)(how, y[id], x[i]);
        else OF(take_in)(how, x + i * width, y + id * width, width);
    }
}

INLINE void OF(fill)(enum combiner how, T *y, int64_t count, int finite) {
    T value = how == SUM ? 0 : how == PROD ? 1 : how == MAX ? LOWEST : HIGHEST;
    if (finite && isinf((double)value)) value = how == MAX ? -LARGEST_FINITE : LARGEST_FINITE;
    for (int64_t i = 0; i < count; i++) y[i] = value;
}

INLINE int64_t OF(position)(enum combiner how, const T *x, int64_t length, int64_t stride) {
    if (how != MAX && how != MIN) return 0;
    if (stride == 1 && length >= GROUP) {
        T extreme = OF(long_row)(how, x, length);
        if (extreme == extreme) {
            int64_t i = 0;
            for (; i + GROUP <= length; i += GROUP) {
                BITS found = 0;
                _Pragma("GCC unroll 1") for (int k = 0; k < GROUP; k++)
                    found |= x[i + k] == extreme;
                if (found) break;
            }
            while (i < length - 1 && x[i] != extreme) i++;
            return i;
        }
    }
    int64_t best = 0;
    while (best < length && x[best * stride] != x[best * stride]) best++;
    if (best == length) return 0;
    T extreme = x[best * stride];
    for (int64_t i = best + 1; i < length; i++) {
        T value = x[i * stride];
        if (how == MAX ? value > extreme : value < extreme) extreme = value, best = i;
    }
    return best;
}

INLINE void OF(positions)(enum combiner how, const T *restrict x, int32_t *restrict found,
                          int64_t length, int64_t width, int64_t stride) {
    if (how != MAX && how != MIN) return;
    T extremes[SEARCHED_COLUMNS];
    for (int64_t j = 0; j < width; j++) extremes[j] = x[j], found[j] = 0;
    for (int32_t i = 1; i < length; i++)
        for (int64_t j = 0; j < width; j++) {
            T value = x[i * stride + j], extreme = extremes[j];
            int wins = (value == value) & !(how == MAX ? value <= extreme : value >= extreme);
            extremes[j] = wins ? value : extreme;
            found[j] = wins ? i : found[j];
        }
}

#undef BITS
#undef LOWEST
#undef HIGHEST
#undef LARGEST_FINITE
