/* softmax_loop and strip_loop for one dtype. The includer defines T, BITS and FMA. */

typedef T OF(vector) VECTOR_OF(WF_VECTOR_BYTES);
typedef BITS OF(mask) VECTOR_OF(WF_VECTOR_BYTES);

INLINE OF(vector) OF(splat)(T value) { return value - (OF(vector)){0}; }

DEFINE_EXPONENTIAL(OF(exp), T, OF(vector), OF(mask), FMA)

/* A NaN may be passed over here: it reaches the whole row through the sum. */
INLINE OF(vector) OF(larger)(OF(vector) a, OF(vector) b) { return SELECT(b > a, b, a); }

/* Up to LANES short rows at once, one in each lane. */
INLINE void OF(short_rows)(const T *x, T *y, T *peaks, T *sums, int64_t rows, int64_t length) {
    OF(vector) columns[GROUP];
    if (length < 1) __builtin_unreachable();
    for (int64_t j = 0; j < length; j++) {
        OF(vector) column;
        _Pragma("GCC unroll 16") for (int k = 0; k < LANES; k++)
            column[k] = x[(k < rows ? k : 0) * length + j];
        columns[j] = column;
    }
    OF(vector) peak = columns[0], sum = {0};
    for (int64_t j = 1; j < length; j++) peak = OF(larger)(peak, columns[j]);
    for (int64_t j = 0; j < length; j++) sum += columns[j] = OF(exp)(columns[j] - peak);
    OF(vector) scale = 1 / sum;
    for (int64_t j = 0; j < length; j++) columns[j] *= scale;
    for (int k = 0; k < rows; k++)
        for (int64_t j = 0; j < length; j++) y[k * length + j] = columns[j][k];
    *(OF(vector) *)peaks = peak;
    *(OF(vector) *)sums = sum;
}

INLINE OF(vector) OF(turn)(OF(vector) x, int half) {
    OF(vector) turned;
    _Pragma("GCC unroll 16") for (int k = 0; k < LANES; k++) turned[k] = x[k ^ half];
    return turned;
}

INLINE T OF(peak_of)(const T *x, int64_t length) {
    OF(vector) peak = *(const OF(vector) *)(x + length - LANES), other = *(const OF(vector) *)x;
    int64_t i = 0;
    for (; i + 2 * LANES <= length; i += 2 * LANES) {
        peak = OF(larger)(peak, *(const OF(vector) *)(x + i));
        other = OF(larger)(other, *(const OF(vector) *)(x + i + LANES));
    }
    if (i + LANES <= length) peak = OF(larger)(peak, *(const OF(vector) *)(x + i));
    peak = OF(larger)(peak, other);
    _Pragma("GCC unroll 8") for (int half = LANES / 2; half; half /= 2)
        peak = OF(larger)(peak, OF(turn)(peak, half));
    return peak[0];
}

INLINE T OF(sum_of_group)(OF(vector) *group) {
    for (int half = VECTORS / 2; half; half /= 2)
        for (int v = 0; v < half; v++) group[v] += group[v + half];
    _Pragma("GCC unroll 8") for (int half = LANES / 2; half; half /= 2)
        group[0] += OF(turn)(group[0], half);
    return group[0][0];
}

/* y = exp(x - peak) for a row of at least GROUP elements. Returns its sum. */
INLINE T OF(exponentiate)(const T *x, T *y, int64_t length, T peak) {
    /* A ragged end is read as one whole group, and first, since y may be x. */
    int64_t whole = length / GROUP * GROUP;
    OF(vector) last[VECTORS], lanes[VECTORS];
    for (int v = 0; v < VECTORS; v++) last[v] = lanes[v] = OF(splat)(0);
    if (whole < length) {
        const OF(mask) *unseen = (const OF(mask) *)(zeros_then_ones + (length - whole) * sizeof(T));
        for (int v = 0; v < VECTORS; v++) {
            last[v] = OF(exp)(((const OF(vector) *)(x + length - GROUP))[v] - peak);
            lanes[v] = (OF(vector))(unseen[v] & (OF(mask))last[v]);
        }
    }
    double sum = 0;
    for (int64_t i = 0; i < whole;) {
        for (int64_t end = i + SUM_BLOCK < whole ? i + SUM_BLOCK : whole; i < end; i += GROUP)
            for (int v = 0; v < VECTORS; v++)
                lanes[v] += ((OF(vector) *)(y + i))[v] =
                    OF(exp)(((const OF(vector) *)(x + i))[v] - peak);
        sum += OF(sum_of_group)(lanes);
        for (int v = 0; v < VECTORS; v++) lanes[v] = OF(splat)(0);
    }
    if (whole < length)
        for (int v = 0; v < VECTORS; v++) ((OF(vector) *)(y + length - GROUP))[v] = last[v];
    return (T)sum;
}

void APPLY(WF_SIMD, OF(softmax))(const void *input, void *output, void *row_peaks, void *row_sums,
                                 int64_t rows, int64_t length) {
    const T *x = input;
    T *y = output, *peaks = row_peaks, *sums = row_sums;
    if (length < GROUP) {
        int64_t r = 0;
        if (length == 2)
            for (; r + LANES <= rows; r += LANES)
                OF(short_rows)(x + 2 * r, y + 2 * r, peaks + r, sums + r, LANES, 2);
        for (; r + LANES <= rows; r += LANES)
            OF(short_rows)(x + r * length, y + r * length, peaks + r, sums + r, LANES, length);
        if (r < rows)
            OF(short_rows)(x + r * length, y + r * length, peaks + r, sums + r, rows - r, length);
        return;
    }
    /* Step by step over all the rows, so that one row's work overlaps the end of another's. */
    for (int64_t r = 0; r < rows; r++) peaks[r] = OF(peak_of)(x + r * length, length);
    for (int64_t r = 0; r < rows; r++)
        sums[r] = OF(exponentiate)(x + r * length, y + r * length, length, peaks[r]);
    for (int64_t r = 0; r < rows; r++, y += length) {
        T scale = 1 / sums[r];
        for (int64_t j = 0; j < length; j++) y[j] *= scale;
    }
}

void APPLY(WF_SIMD, OF(softmax_strip))(const void *input, void *output, int64_t length,
                                       int64_t width, int64_t stride) {
    const T *x = input;
    T *y = output, peaks[STRIP_COLUMNS], row[STRIP_COLUMNS] = {0};
    double sums[STRIP_COLUMNS];
    for (int64_t j = 0; j < width; j++) peaks[j] = x[j], sums[j] = 0;
    for (int64_t i = 1; i < length; i++)
        for (int64_t j = 0; j < width; j++)
            peaks[j] = x[i * stride + j] > peaks[j] ? x[i * stride + j] : peaks[j];
    for (int64_t i = 0; i < length; i++) {
        for (int64_t j = 0; j < width; j++) row[j] = x[i * stride + j] - peaks[j];
        for (int64_t j = 0; j < width; j += LANES)
            *(OF(vector) *)(row + j) = OF(exp)(*(OF(vector) *)(row + j));
        for (int64_t j = 0; j < width; j++) sums[j] += y[i * stride + j] = row[j];
        for (int64_t j = width; j % LANES; j++) row[j] = 0;
    }
    for (int64_t j = 0; j < width; j++) row[j] = 1 / (T)sums[j];
    for (int64_t i = 0; i < length; i++)
        for (int64_t j = 0; j < width; j++) y[i * stride + j] *= row[j];
}

#undef T
#undef BITS
