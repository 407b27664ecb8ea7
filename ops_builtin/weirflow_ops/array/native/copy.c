#include "copy.h"

enum {
    LONG_RUN = 128,      /* From this many bytes on, a call of memcpy pays for itself. */
    LONG_REPEAT = 1024,
    CACHE_LINE = 64,
    TRANSPOSE_TILE = 64,
    SHORT_LOOP = 8,
};

/* ---- The two innermost loops ---- */

static void copy_runs(const copy_plan *p, char *to, const char *from, int64_t rows,
                      int64_t columns) {
    for (int64_t r = 0; r < rows; r++)
        copy_bytes(to + r * p->rows.to, from + r * p->rows.from, columns * p->item);
}

ALWAYS_INLINE void copy_items_of(size_t item, const copy_plan *p, char *restrict to,
                                 const char *restrict from, int64_t rows, int64_t columns) {
    const copy_axis row = p->rows, column = p->columns;
    const int64_t size = (int64_t)item;
    for (int64_t r = 0; r < rows; r++) {
        char *line = to + r * row.to;
        const char *source = from + r * row.from;
        if (column.to == size && column.from == 0)
            for (int64_t i = 0; i < columns; i++) memcpy(line + i * size, source, item);
        else if (column.to == size && column.from == -size)
            for (int64_t i = 0; i < columns; i++) memcpy(line + i * size, source - i * size, item);
        else
            for (int64_t i = 0; i < columns; i++)
                memcpy(line + i * column.to, source + i * column.from, item);
    }
}

static void copy_items(const copy_plan *p, char *to, const char *from, int64_t rows,
                       int64_t columns) {
#define COPY(item) copy_items_of(item, p, to, from, rows, columns)
    WITH_CONSTANT_SIZE(p->item, COPY)
#undef COPY
}

/* For long lines that repeat one item: memcpy, with its wider stores, doubles a short start. */
static void repeat_items(const copy_plan *p, char *to, const char *from, int64_t rows,
                         int64_t columns) {
    const int64_t seed = smaller(columns, divide_up(4 * CACHE_LINE, p->item));
    const int64_t bytes = columns * p->item;
    copy_items(p, to, from, rows, seed);
    for (int64_t r = 0; r < rows; r++) {
        char *line = to + r * p->rows.to;
        for (int64_t done = seed * p->item; done < bytes; done *= 2)
            memcpy(line + done, line, (size_t)smaller(done, bytes - done));
    }
}

typedef uint32_t quad __attribute__((vector_size(16), aligned(1), may_alias));

ALWAYS_INLINE void transpose_4x4(char *to, int64_t to_step, const char *from, int64_t from_step) {
    quad a = *(const quad *)from, b = *(const quad *)(from + from_step);
    quad c = *(const quad *)(from + 2 * from_step), d = *(const quad *)(from + 3 * from_step);
    quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
    quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
    *(quad *)to = (quad){ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
    *(quad *)(to + to_step) = (quad){ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
    *(quad *)(to + 2 * to_step) = (quad){ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
    *(quad *)(to + 3 * to_step) = (quad){ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
}

/* For items of 4 bytes, where the source runs along rows and the target along columns. */
static void transpose_words(const copy_plan *p, char *to, const char *from, int64_t rows,
                            int64_t columns) {
    const int64_t to_step = p->rows.to, from_step = p->columns.from;
    const int64_t whole_rows = rows & ~7, whole_columns = columns & ~3;
    for (int64_t r = 0; r < whole_rows; r += 8)
        for (int64_t i = 0; i < whole_columns; i += 4)
            for (int64_t half = r; half < r + 8; half += 4)
                transpose_4x4(to + half * to_step + i * 4, to_step, from + i * from_step + half * 4,
                              from_step);
    if (whole_columns < columns)
        copy_items(p, to + whole_columns * 4, from + whole_columns * from_step, whole_rows,
                   columns - whole_columns);
    if (whole_rows < rows)
        copy_items(p, to + whole_rows * to_step, from + whole_rows * 4, rows - whole_rows, columns);
}

#define DEFINE_ADD(name, T)                                                                    \
    static void name(const copy_plan *p, char *to, const char *from, int64_t rows,             \
                     int64_t columns) {                                                        \
        const int64_t size = sizeof(T);                                                        \
        const int64_t to_step = p->columns.to / size, from_step = p->columns.from / size;      \
        for (int64_t r = 0; r < rows; r++) {                                                   \
            T *line = (T *)(to + r * p->rows.to);                                              \
            const T *source = (const T *)(from + r * p->rows.from);                            \
            if (to_step == 1 && from_step == 1)                                                \
                for (int64_t i = 0; i < columns; i++) line[i] += source[i];                    \
            else                                                                               \
                for (int64_t i = 0; i < columns; i++) line[i * to_step] += source[i * from_step]; \
        }                                                                                      \
    }
DEFINE_ADD(add_float32, float)
DEFINE_ADD(add_float64, double)
DEFINE_ADD(add_int32, int32_t)
DEFINE_ADD(add_int64, int64_t)

/* ---- Planning ---- */

void plan_start(copy_plan *p, int dtype) {
    p->item = p->bytes = wf_item_size(dtype);
    p->from_offset = p->to_offset = p->tiles = 0;
    p->rank = 0;
}

void plan_axis(copy_plan *p, int64_t size, int64_t from_step, int64_t to_step) {
    if (size == 1) return;
    copy_axis axis = {size, from_step * p->item, to_step * p->item};
    p->bytes *= size;
    if (p->rank > 0) {
        const copy_axis *last = &p->outer[p->rank - 1];
        if (last->from == axis.from * size && last->to == axis.to * size)
            axis.size *= last->size, p->rank--;
    }
    p->outer[p->rank++] = axis;
}

void plan_offsets(copy_plan *p, int64_t from, int64_t to) {
    p->from_offset = from * p->item;
    p->to_offset = to * p->item;
}

static int is_run(const copy_plan *p, copy_axis axis) {
    return axis.from == p->item && axis.to == p->item;
}

int plan_is_contiguous(const copy_plan *p) {
    return p->rank == 0 || (p->rank == 1 && is_run(p, p->outer[0]));
}

/* Remove a loop from the outer ones; where there is none, make up a loop of one step. */
static copy_axis take_axis(copy_plan *p, int which) {
    if (which < 0) return (copy_axis){1, p->item, p->item};
    copy_axis axis = p->outer[which];
    for (p->rank--; which < p->rank; which++) p->outer[which] = p->outer[which + 1];
    return axis;
}

static void cut_into_tiles(copy_plan *p, int64_t most_columns) {
    p->tile_columns = smaller(p->columns.size, most_columns);
    p->tile_rows = larger(TILE_BYTES / (p->tile_columns * p->item) & ~7, 1);
    p->tiles = divide_up(p->rows.size, p->tile_rows) * divide_up(p->columns.size, p->tile_columns);
    for (int i = 0; i < p->rank; i++) p->tiles *= p->outer[i].size;
}

/* The loop along which the source is dense, if the innermost is not; otherwise -1. */
static int transposed_axis(const copy_plan *p) {
    if (p->item >= CACHE_LINE || p->columns.to != p->item || p->columns.from <= p->item) return -1;
    for (int i = 0; i < p->rank; i++)
        if (p->outer[i].from == p->item) return i;
    return -1;
}

void plan_copy(copy_plan *p) {
    if (p->bytes == 0) return;
    p->columns = take_axis(p, p->rank - 1);
    if (p->rank > 0 && is_run(p, p->columns) && p->columns.size * p->item < LONG_RUN) {
        p->item *= p->columns.size;
        p->columns = take_axis(p, p->rank - 1);
    }
    const int dense = transposed_axis(p);
    p->rows = take_axis(p, dense < 0 ? p->rank - 1 : dense);
    p->plane = is_run(p, p->columns) ? copy_runs : copy_items;
    if (p->columns.from == 0 && p->columns.to == p->item && p->columns.size >= LONG_REPEAT) {
        p->plane = repeat_items;
    } else if (dense >= 0 && p->item == 4 && p->rows.size >= 8 && p->columns.size >= 4) {
        p->plane = transpose_words;
    } else if (p->columns.size < SHORT_LOOP && p->rows.size > p->columns.size) {
        const copy_axis shorter = p->columns;
        p->columns = p->rows, p->rows = shorter;
        p->plane = copy_items;
        cut_into_tiles(p, larger(TILE_BYTES / SHORT_LOOP / p->item, 1));
        return;
    }
    const int is_blocked = dense >= 0 && p->rows.size >= SHORT_LOOP;
    cut_into_tiles(p, is_blocked ? TRANSPOSE_TILE : TILE_BYTES / (dense < 0 ? 1 : 8) / p->item);
}

void plan_sum(copy_plan *p, int dtype) {
    if (p->bytes == 0) return;
    p->columns = take_axis(p, p->rank - 1);
    p->rows = take_axis(p, p->rank - 1);
    p->plane = dtype == WF_FLOAT32   ? add_float32
               : dtype == WF_FLOAT64 ? add_float64
               : dtype == WF_INT32   ? add_int32
                                     : add_int64;
    cut_into_tiles(p, TILE_BYTES / p->item);
}

void plan_fill(copy_plan *p, int dtype, int64_t count) {
    plan_start(p, dtype);
    plan_axis(p, count, 0, 1);
    plan_copy(p);
}

/* ---- Running ---- */

typedef struct copy_job {
    const copy_plan *plan;
    char *to;
    const char *from;
} copy_job;

static void copy_tile_range(void *argument, int64_t begin, int64_t end, int worker) {
    const copy_job *job = argument;
    const copy_plan *p = job->plan;
    const int64_t across = divide_up(p->columns.size, p->tile_columns);
    const int64_t down = divide_up(p->rows.size, p->tile_rows);
    int64_t column = begin % across * p->tile_columns, row = begin / across % down * p->tile_rows;
    int64_t index[2 * WF_MAX_RANK], from = 0, to = 0, rest = begin / across / down;
    for (int i = p->rank - 1; i >= 0; i--) {
        index[i] = rest % p->outer[i].size, rest /= p->outer[i].size;
        from += index[i] * p->outer[i].from, to += index[i] * p->outer[i].to;
    }
    for (int64_t tile = begin; tile < end; tile++) {
        p->plane(p, job->to + (to + row * p->rows.to + column * p->columns.to),
                 job->from + (from + row * p->rows.from + column * p->columns.from),
                 smaller(p->tile_rows, p->rows.size - row),
                 smaller(p->tile_columns, p->columns.size - column));
        if ((column += p->tile_columns) < p->columns.size) continue;
        column = 0;
        if ((row += p->tile_rows) < p->rows.size) continue;
        row = 0;
        for (int i = p->rank - 1; i >= 0; i--) {
            const copy_axis *axis = &p->outer[i];
            from += axis->from, to += axis->to;
            if (++index[i] < axis->size) break;
            index[i] = 0, from -= axis->size * axis->from, to -= axis->size * axis->to;
        }
    }
}

void run_tiles(wf_context *c, const copy_plan *plan, char *to, const char *from) {
    copy_job job = {plan, to, from};
    if (plan->bytes <= TILE_BYTES) copy_tile_range(&job, 0, plan->tiles, 0);
    else
        wf_parallel_for(c, plan->tiles, NANOSECONDS_PER_BYTE * plan->bytes / plan->tiles,
                        copy_tile_range, &job);
}

int run_planned_copy(wf_context *c) {
    run_plan(c, c->state, c->outputs[0]->data, c->inputs[0]->data);
    return WF_OK;
}

int view_or_copy(wf_context *c, copy_plan *plan) {
    if (plan->bytes == 0) return nothing_to_run(c);
    if (plan_is_contiguous(plan)) return view_of_input(c, plan->from_offset);
    plan_copy(plan);
    wf_set_cost(c, NANOSECONDS_PER_BYTE * plan->bytes);
    wf_choose(c, run_planned_copy);
    return WF_OK;
}
