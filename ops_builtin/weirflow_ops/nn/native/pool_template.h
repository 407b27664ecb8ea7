/* The pool_loops for one dtype T, over vectors of BYTES, which the channels must fill. */

typedef T OF(vector) VECTOR_OF(BYTES);
typedef BITS OF(mask) VECTOR_OF(BYTES);
typedef double OF(doubles) VECTOR_OF(BYTES / sizeof(T) * sizeof(double));

/* A NaN wins. */
INLINE OF(vector) OF(largest)(const T *x, const window *w) {
    if (BYTES == sizeof(T)) { /* Scalars compare without a branch only if NaNs are left aside. */
        T best = x[0], probe = 0;
        FOR_EACH_POSITION(at, w, 0) best = x[at] > best ? x[at] : best, probe += x[at];
        if (probe == probe) return (OF(vector)){best};
    }
    OF(vector) best = *(const OF(vector) *)x;
    FOR_EACH_POSITION(at, w, 0) {
        OF(vector) value = *(const OF(vector) *)(x + at);
        best = SELECT((value > best) | (value != value), value, best);
    }
    return best;
}

INLINE OF(vector) OF(long_average)(const T *x, const window *w) {
    OF(doubles) total = {0};
    FOR_EACH_POSITION(at, w, 0)
        total += __builtin_convertvector(*(const OF(vector) *)(x + at), OF(doubles));
    return __builtin_convertvector(total / (double)(w->planes * w->rows * w->columns), OF(vector));
}

/* The vector of channels from `first` on. Of those, the lanes before `seen` were done already. */
INLINE void OF(one_window)(enum pooling kind, const pool_image *image, const window *w,
                           int64_t first, int64_t output, int64_t seen) {
    const T *x = image->x;
    OF(vector) total = {0}, dy = {0};
    if (kind == MAX_POOL || kind == MAX_POOL_GRADIENT) {
        total = OF(largest)(x + first, w);
    } else if (kind == AVERAGE_POOL) {
        FOR_EACH_POSITION(at, w, first) total += *(const OF(vector) *)(x + at);
        total /= (T)(w->planes * w->rows * w->columns);
    } else if (kind == LONG_AVERAGE_POOL) {
        total = OF(long_average)(x + first, w);
    }
    if (kind != MAX_POOL_GRADIENT && kind != AVERAGE_POOL_GRADIENT) {
        *(OF(vector) *)((T *)image->y + output) = total;
        return;
    }
    OF(mask) lanes;
    for (int k = 0; k < (int)(BYTES / sizeof(T)); k++) lanes[k] = k;
    dy = SELECT(lanes >= (BITS)seen, *(const OF(vector) *)((const T *)image->dy + output), dy);
    T *dx = image->dx;
    if (kind == AVERAGE_POOL_GRADIENT) {
        dy /= (T)(w->planes * w->rows * w->columns);
        FOR_EACH_POSITION(at, w, first) *(OF(vector) *)(dx + at) += dy;
        return;
    }
    FOR_EACH_POSITION(at, w, first) { /* The first maximum takes all of dy, and leaves zero. */
        OF(vector) value = *(const OF(vector) *)(x + at);
        OF(mask) wins = (OF(mask))((value == total) | (value != value));
        *(OF(vector) *)(dx + at) += (OF(vector))(wins & (OF(mask))dy);
        dy = (OF(vector))(~wins & (OF(mask))dy);
    }
}

INLINE void OF(each_vector)(enum pooling kind, const pool_image *image, const window *w,
                             int64_t first, int64_t output) {
    const int64_t lanes = BYTES / sizeof(T), channels = w->column_step;
    for (int64_t c = 0; c < channels; c += lanes) {
        int64_t start = c + lanes <= channels ? c : channels - lanes;
        OF(one_window)(kind, image, w, first + start, output + start, c - start);
    }
}

INLINE void OF(one_row)(enum pooling kind, pool_shape shape, pool_image image, int64_t plane,
                        int64_t row) {
    span planes = span_at(&shape.depth, plane), rows = span_at(&shape.height, row);
    int64_t channels = shape.channels, row_step = shape.width.size * channels;
    int64_t plane_step = shape.height.size * row_step;
    int64_t row_start = planes.start * plane_step + rows.start * row_step;
    int64_t output = (plane * shape.height.count + row) * shape.width.count * channels;
    for (int64_t column = 0; column < shape.width.count; column++, output += channels) {
        span columns = span_at(&shape.width, column);
        int64_t first = row_start + columns.start * channels;
        window w = {planes.length, rows.length, columns.length, plane_step, row_step, channels};
        /* The commonest windows are spelt out, so that their loops unroll. */
        if (w.planes == 1 && w.rows == 2 && w.columns == 2)
            OF(each_vector)(kind, &image, &(window){1, 2, 2, 0, row_step, channels}, first, output);
        else if (kind == MAX_POOL && w.planes == 1 && w.rows == 3 && w.columns == 3)
            OF(each_vector)(kind, &image, &(window){1, 3, 3, 0, row_step, channels}, first, output);
        else
            OF(each_vector)(kind, &image, &w, first, output);
    }
}

DEFINE_LOOP(MAX_POOL)
DEFINE_LOOP(AVERAGE_POOL)
DEFINE_LOOP(LONG_AVERAGE_POOL)
DEFINE_LOOP(MAX_POOL_GRADIENT)
DEFINE_LOOP(AVERAGE_POOL_GRADIENT)

static pool_loop *const OF(loops)[POOLINGS] = {
    OF(MAX_POOL), OF(AVERAGE_POOL), OF(LONG_AVERAGE_POOL), OF(MAX_POOL_GRADIENT),
    OF(AVERAGE_POOL_GRADIENT)};

#undef BYTES
