#include "product.h"

#include <stdatomic.h>
#include <unistd.h>

#include "weirflow_packs.h"

#define BLOCK_ROWS 48          /* a multiple of every tile's height */
#define MIN_BLOCK_DEPTH 512
#define MAX_BLOCK_DEPTH 1024
#define BLOCK_BYTES (256 << 10) /* of b, where the order of the sums depends on it */
#define MAX_SLICES 16
#define DOT_PANEL 4
#define MIN_LEAN_ROWS 768

/* ---- Grids and batches ---- */

void grid_add(grid *g, int64_t count, int64_t stride) {
    if (g->rank && count == 1) return;
    if (g->rank) {
        int last = g->rank - 1;
        if (g->axes[last].count == 1 || g->axes[last].stride == count * stride) {
            count *= g->axes[last].count;
            g->rank--;
        }
    }
    g->axes[g->rank].count = count;
    g->axes[g->rank++].stride = stride;
}

int64_t grid_count(const grid *g) {
    int64_t count = 1;
    for (int axis = 0; axis < g->rank; axis++) count *= g->axes[axis].count;
    return count;
}

static int64_t inner_stride(const grid *g) { return g->axes[g->rank - 1].stride; }

/* The offset of entry `index`. `run` is how many, from it on, follow at the inner stride. */
static int64_t grid_locate(const grid *g, int64_t index, int64_t *run) {
    int64_t offset = 0;
    *run = g->axes[0].count - index;
    for (int axis = g->rank - 1; axis > 0; axis--) {
        int64_t count = g->axes[axis].count, position = index % count;
        if (axis == g->rank - 1) *run = count - position;
        offset += position * g->axes[axis].stride;
        index /= count;
    }
    return offset + index * g->axes[0].stride;
}

static void list_offsets(const grid *g, int64_t first, int64_t count, int64_t *offsets) {
    const int64_t stride = inner_stride(g);
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t offset = grid_locate(g, first + done, &run);
        run = smaller(run, count - done);
        for (int64_t i = 0; i < run; i++, offset += stride) offsets[done + i] = offset;
    }
}

static void list_rows(const grid *g, int64_t first, int64_t count, int64_t *offsets) {
    list_offsets(g, first, count, offsets);
    for (int i = 0; i < MAX_TILE_ROWS; i++) offsets[count + i] = offsets[count - 1];
}

operands batch_member(operands at, const batch_axis *axes, int rank, int64_t index) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t position = axis ? index % axes[axis].count : index;
        if (axis) index /= axes[axis].count;
        at.a += position * axes[axis].a;
        at.b += position * axes[axis].b;
        at.c += position * axes[axis].c;
        if (at.addend) at.addend += position * axes[axis].addend;
    }
    return at;
}

/* ---- Planning ---- */

static int64_t panel_columns(const product *p) {
    return p->method == BY_DOTS ? DOT_PANEL : p->vectors * p->loops->lanes;
}

static int64_t panel_step(const product *p) { return panel_columns(p) * p->loops->item; }

/* Copy rows [k, k + depth) of some columns of b into panels. */
static void pack(const product *p, const char *b, int64_t k, int64_t depth, int64_t columns,
                 char *to) {
    packing job = {.columns = columns, .from_step = inner_stride(&p->b_depths),
                   .from_column = p->b_column, .to_panel = depth * panel_step(p),
                   .vectors = p->vectors};
    for (int64_t done = 0; done < depth; done += job.depth) {
        job.from = b + grid_locate(&p->b_depths, k + done, &job.depth);
        job.depth = smaller(job.depth, depth - done);
        job.to = to + done * panel_step(p);
        p->loops->pack(&job);
    }
}

static int64_t padded_row(const product *p) {
    return round_up(p->columns, panel_columns(p)) * p->loops->item;
}

/* Pack all of b, in the blocks that will be read. */
static void pack_all(const void *argument, const void *b, void *to) {
    const product *p = argument;
    for (int64_t slice = 0; slice < p->slices; slice++) {
        range depths = part_of(p->depth, 1, slice, p->slices);
        for (int64_t k = depths.begin; k < depths.end; k += p->block_depth)
            pack(p, b, k, smaller(p->block_depth, depths.end - k), p->columns,
                 (char *)to + k * padded_row(p));
    }
}

static int pack_ahead(wf_context *c, product *p, const char *b) {
    wf_packing how = {b, pack_all, p->depth * padded_row(p),
                      {p->loops->item, p->columns, p->b_column, p->vectors, p->block_depth,
                       p->slices}};
    memcpy(how.layout + 6, p->b_depths.axes, p->b_depths.rank * sizeof *p->b_depths.axes);
    return (p->packed_b = wf_packed(c, &how, p)) ? WF_OK : WF_RESOURCE_EXHAUSTED;
}

static bool is_contiguous(const grid *g, int64_t item) {
    return g->rank == 1 && g->axes[0].stride == item;
}

static bool suits_dots(const product *p) {
    int64_t item = p->loops->item;
    return is_contiguous(&p->a_depths, item) && is_contiguous(&p->b_depths, item) &&
           p->depth >= MIN_DOT_DEPTH && smaller(p->rows, p->columns) <= 3;
}

static int choose_vectors(const product *p) {
    if (p->method != BY_TILES) return 1;
    int64_t all = divide_up(p->columns, p->loops->lanes);
    int widest = p->rows == 1 ? MAX_TILE_VECTORS : p->rows == 2 ? 4 : p->loops->widest;
    if (widest == 2 && all % 2 && all % 3 == 0) widest = 3;
    return smaller(widest, all);
}

/* A block of b takes half of L2, and stays there while the rows of a go by. */
static int64_t cached_bytes(void) {
    static atomic_long known;
#ifdef _SC_LEVEL2_CACHE_SIZE
    if (!known) known = smaller(larger(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 128 << 10), 1 << 20);
#endif
    return known ? known : BLOCK_BYTES;
}

static void choose_blocks(product *p) {
    int64_t item = p->loops->item, width = panel_columns(p);
    int64_t depth = BLOCK_BYTES / (round_up(p->columns, width) * item);
    depth = smaller(larger(depth, MIN_BLOCK_DEPTH), MAX_BLOCK_DEPTH);
    /* A transposed a takes a cache line for each k, which should last for the next rows. */
    if (inner_stride(&p->a_depths) > 4 * item) depth = 128;
    /* With few rows a large b streams from memory, which the processor follows only row by row. */
    if (p->rows <= 12 && p->b_column == item && p->depth * p->columns * item > (1 << 20) &&
        p->columns * item >= 2048)
        depth = 16;
    if (p->method == BY_DOTS) depth = 16 * MAX_BLOCK_DEPTH;
    bool is_dense = p->batch == 1 && p->c_rows.rank == 1 &&
                    (p->rows == 1 || inner_stride(&p->c_rows) == p->columns * item);
    bool has_few_results = is_dense && p->rows * p->columns <= 8192 && p->rows > 1;
    p->slices = 1;
    while (has_few_results && p->slices < MAX_SLICES && p->depth >= 2048 * p->slices)
        p->slices *= 2;
    int64_t each = larger(1, divide_up(p->depth, p->slices));
    p->block_depth = divide_up(each, divide_up(each, depth));
    int64_t panels = divide_up(p->columns, width);
    int64_t fitting = larger(1, cached_bytes() / (p->block_depth * width * item));
    if (p->method != BY_DOTS) panels = divide_up(panels, larger(1, divide_up(panels, fitting)));
    p->block_columns = panels * width;
}

static double estimate_nanoseconds(const product *p) {
    double vectors = (double)p->depth * divide_up(p->columns, p->loops->lanes);
    if (p->method == BY_DOTS) vectors = 2.0 * p->columns * p->depth / p->loops->lanes;
    double results = (double)p->rows * p->columns / p->loops->lanes;
    return p->batch * (0.16 * vectors * (p->rows + 2) + 0.5 * results + 50);
}

/* b can be read where it is if its rows are contiguous. That pays if it is read only once or twice,
 * or if its rows are so short that it is as good as packed. Up to some hundreds of rows of a it
 * still does, unless b's rows are so far apart that they crowd into a few sets of the cache. */
static bool pays_to_read_in_place(const product *p, bool is_aligned) {
    int64_t item = p->loops->item, step = inner_stride(&p->b_depths);
    if (p->b_depths.rank > 1 || (p->b_column != item && p->columns > 1)) return false;
    if (step <= 256 || step * p->depth <= 16384) return true;
    if (p->rows <= 2 * p->loops->height[p->vectors]) return true;
    int64_t most_rows = is_aligned && step % 64 == 0 ? 2 * panel_step(p) : 64;
    return p->method == BY_TILES && p->rows <= most_rows && step < 8192 && step != 4096;
}

int plan_product(wf_context *c, product *p, const char *invariant_b) {
    int64_t item = p->loops->item;
    p->rows = grid_count(&p->a_rows);
    p->depth = grid_count(&p->a_depths);
    p->batch = 1;
    for (int axis = 0; axis < p->batch_rank; axis++) p->batch *= p->batch_axes[axis].count;
    if (p->method == BY_TILES && suits_dots(p)) p->method = BY_DOTS;
    p->vectors = choose_vectors(p);
    choose_blocks(p);
    p->nanoseconds = estimate_nanoseconds(p);
    if (p->method == BY_DOTS) return WF_OK;

    p->packs_b = !pays_to_read_in_place(p, true);
    p->packs_unaligned_b = !pays_to_read_in_place(p, false);
    p->copies_a = p->method == BY_TILES && is_contiguous(&p->a_rows, item) &&
                  p->a_depths.rank == 1 && p->columns >= 4 * panel_columns(p) &&
                  p->block_depth * inner_stride(&p->a_depths) > (256 << 10);
    int64_t columns = p->packs_unaligned_b ? p->block_columns : panel_columns(p);
    /* Beside so many rows, to pack b in each run costs next to nothing, and saves its memory. */
    bool is_lean = p->rows >= MIN_LEAN_ROWS && p->depth * padded_row(p) > BLOCK_BYTES;
    if (invariant_b && p->batch == 1 && p->depth && !is_lean) {
        WF_TRY(pack_ahead(c, p, invariant_b));
        columns = 0;
    }
    /* For one block of rows, each panel of a transposed b is best used as soon as it is packed. */
    if (!p->packed_b && p->b_column != item && p->rows <= BLOCK_ROWS)
        columns = p->block_columns = panel_columns(p);
    p->worker_bytes = round_up((columns + p->copies_a * BLOCK_ROWS) * p->block_depth * item, 64);
    return WF_OK;
}

/* ---- One thread's part ---- */

static bool packs(const product *p, const char *b) {
    return (uintptr_t)b % 64 ? p->packs_unaligned_b : p->packs_b;
}

/* Point the block at its part of b, which starts at [k, j], packing that if need be. */
static void fetch_b(const product *p, block *piece, const char *b, int64_t k, int64_t j,
                    char *scratch) {
    int64_t step = inner_stride(&p->b_depths);
    if (p->packed_b) {
        piece->b_step = panel_step(p);
        piece->b_panel = piece->depth * piece->b_step;
        piece->at.b = p->packed_b + k * padded_row(p) + j * piece->depth * p->loops->item;
    } else if (p->method != BY_DOTS && (packs(p, b) || piece->columns % p->loops->lanes)) {
        pack(p, b + j * p->b_column, k, piece->depth, piece->columns, scratch);
        piece->b_step = panel_step(p);
        piece->b_panel = piece->depth * piece->b_step;
        piece->at.b = scratch;
    } else {
        piece->b_step = step;
        piece->b_panel = p->method == BY_DOTS ? p->b_column : panel_step(p);
        piece->at.b = b + j * p->b_column + k * step;
    }
    /* The processor keeps up with a packed panel of one or two lines a step. */
    piece->is_b_in_l2 = piece->b_step > 128 && piece->depth * piece->columns > 8192;
}

/* Gather a block of a transposed a, whose long stride would thrash the caches. */
static void copy_a(const product *p, const char *a, int64_t i, int64_t k, const block *piece,
                   char *to) {
    int64_t item = p->loops->item, step = inner_stride(&p->a_depths);
    const char *from = a + i * item + k * step;
    for (int64_t row = 0; row < piece->depth; row++, from += step) {
        memcpy(to + row * BLOCK_ROWS * item, from, piece->rows * item);
        for (int64_t ahead = 0; ahead < BLOCK_ROWS * item; ahead += 64) /* the next block */
            __builtin_prefetch(from + BLOCK_ROWS * item + ahead, 0, 2);
    }
}

/* How many columns, from j on, make the next block. */
static int64_t next_columns(const product *p, const char *b, int64_t j, int64_t end) {
    int64_t columns = smaller(p->block_columns, end - j), width = panel_columns(p);
    bool in_place = !packs(p, b) && !p->packed_b && p->method != BY_DOTS;
    /* A last panel that ends within a vector is packed, so it is a block of its own. */
    if (in_place && columns > width && columns % p->loops->lanes) return columns / width * width;
    return columns;
}

/* How many rows, from i on, make the next block. The last is not left with only a few. */
static int64_t next_rows(int64_t i, int64_t end) {
    return end - i <= BLOCK_ROWS ? end - i : end - i < BLOCK_ROWS * 3 / 2 ? BLOCK_ROWS / 2
                                                                          : BLOCK_ROWS;
}

/* For a b that was packed ahead, and so long ago, the first panel after the block at [k, j]. */
static const char *next_panel(const product *p, const block *piece, int64_t k, int64_t j,
                              range depths) {
    if (!p->packed_b || piece->rows < MIN_PREFETCHING_ROWS) return NULL;
    /* Even one that would fit in L2 has been pushed out by a model's other layers. */
    if (p->depth * padded_row(p) <= BLOCK_BYTES) return NULL;
    if ((k += piece->depth) == depths.end) k = depths.begin, j += piece->columns;
    int64_t depth = smaller(p->block_depth, depths.end - k);
    return j < p->columns ? p->packed_b + k * padded_row(p) + j * depth * p->loops->item
                          : piece->at.b;
}

static void multiply_part(const product *p, operands at, activation finish, range rows,
                          range columns, range depths, char *scratch) {
    const loops *loops = p->loops;
    void (*multiply)(const block *) =
        p->method == BY_TILES ? loops->tiles : p->method == BY_DOTS ? loops->dots : loops->channels;
    int64_t a_rows[BLOCK_ROWS + 2 * MAX_TILE_ROWS], c_rows[BLOCK_ROWS + 2 * MAX_TILE_ROWS];
    int64_t a_depths[MAX_BLOCK_DEPTH], item = loops->item;
    block piece = {.a_rows = a_rows, .a_depths = a_depths, .c_rows = c_rows, .vectors = p->vectors};
    const grid copied_rows = grid_of(BLOCK_ROWS, item);
    const grid copied_depths = grid_of(p->block_depth, BLOCK_ROWS * item);
    const bool is_a_far = is_contiguous(&p->a_depths, item) && p->columns >= 3 * panel_columns(p) &&
                          p->rows * p->depth * item > (64 << 10);
    char *b_scratch = scratch + p->copies_a * BLOCK_ROWS * p->block_depth * item;

    for (int64_t j = columns.begin; j < columns.end; j += piece.columns) {
        piece.columns = next_columns(p, at.b, j, columns.end);
        piece.at.a = p->copies_a ? scratch : p->method == BY_CHANNELS ? at.a + j * item : at.a;
        piece.at.c = at.c + j * item;
        piece.at.addend = at.addend ? at.addend + j * item : NULL;
        piece.addend_mask = p->has_full_addend ? -1 : 0;
        int64_t k = depths.begin;
        do { /* Even an empty sum has a result to store. */
            piece.depth = smaller(p->block_depth, depths.end - k);
            piece.activation = k + piece.depth == depths.end ? finish : NO_ACTIVATION;
            fetch_b(p, &piece, at.b, k, j, b_scratch);
            if (p->copies_a) list_offsets(&copied_depths, 0, piece.depth, a_depths);
            else list_offsets(&p->a_depths, k, p->method == BY_DOTS ? 1 : piece.depth, a_depths);
            for (int64_t i = rows.begin; i < rows.end; i += piece.rows) {
                piece.rows = next_rows(i, rows.end);
                piece.next_b = i == rows.begin ? next_panel(p, &piece, k, j, depths) : NULL;
                piece.is_a_far = is_a_far && !piece.next_b;
                if (p->copies_a) copy_a(p, at.a, i, k, &piece, scratch);
                if (p->copies_a) list_rows(&copied_rows, 0, piece.rows, a_rows);
                else list_rows(&p->a_rows, i, piece.rows, a_rows);
                list_rows(&p->c_rows, i, piece.rows, c_rows);
                multiply(&piece);
            }
            piece.at.addend = piece.at.c;
            piece.addend_mask = -1;
        } while ((k += piece.depth) < depths.end);
    }
}

/* ---- Threads ---- */

typedef struct job {
    const product *product;
    operands at;
    int64_t row_parts, column_parts;
    char *scratch, *partial_sums;
} job;

static int64_t result_bytes(const product *p) { return p->rows * p->columns * p->loops->item; }

static void run_parts(void *argument, int64_t begin, int64_t end, int worker) {
    const job *all = argument;
    const product *p = all->product;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / all->column_parts, member = outer / all->row_parts;
        range columns = part_of(p->columns, panel_columns(p), index % all->column_parts,
                                all->column_parts);
        range rows = part_of(p->rows, 2, outer % all->row_parts, all->row_parts);
        operands at = all->at;
        if (p->slices == 1) at = batch_member(at, p->batch_axes, p->batch_rank, member);
        else at.addend = NULL, at.c = all->partial_sums + member * result_bytes(p);
        multiply_part(p, at, p->slices == 1 ? p->activation : NO_ACTIVATION, rows, columns,
                      part_of(p->depth, 1, member, p->slices),
                      all->scratch + worker * p->worker_bytes);
    }
}

/* Cut each product into parts for the threads. The same cut is made in every run, so that each
 * thread finds its share of the larger operand in its cache. */
static void choose_parts(job *all, int64_t threads) {
    const product *p = all->product;
    int64_t members = p->batch * p->slices, panels = divide_up(p->columns, panel_columns(p));
    if (threads == 1 || p->nanoseconds < 1500 || members >= 4 * threads) return;
    int64_t parts = threads / common_divisor(threads, members);
    /* With more parts a slow thread holds up less, but the operands are read more often. */
    parts *= p->nanoseconds > 8e6 * threads ? 4 : p->nanoseconds > 2e6 * threads ? 2 : 1;
    /* Fetching an element costs about as much as 16 multiplications, and packing it 24. A small b
     * may stay in every core's cache, while rows of a are likely to be in the one that made them. */
    bool is_b_small = p->depth * padded_row(p) <= cached_bytes();
    double for_b = p->packs_b && !p->packed_b ? 24 : is_b_small ? 4 : 16, least = -1;
    for (int64_t across = 1; across <= smaller(parts, panels); across++) {
        int64_t down = smaller(parts / across, divide_up(p->rows, 4));
        double rows = divide_up(p->rows, down);
        double columns = divide_up(panels, across) * panel_columns(p);
        double cost = rows * columns + 16 * rows + for_b * columns;
        if (least < 0 || cost < least) {
            least = cost;
            all->row_parts = down;
            all->column_parts = across;
        }
    }
}

/* Adding up the slices is a product too: a row of ones times the partial sums. */
static void add_slices(const product *p, operands at, const char *partial_sums) {
    static const float one32 = 1;
    static const double one64 = 1;
    int64_t item = p->loops->item, row = p->columns * item;
    small_product sum = {.rows = 1, .columns = p->columns, .depth = p->slices,
                         .b_step = result_bytes(p), .b_column = item, .activation = p->activation};
    small_function *multiply = p->loops->choose_small(&sum);
    const char *one = item == 4 ? (const char *)&one32 : (const char *)&one64;
    for (int64_t i = 0; i < p->rows; i++) {
        const char *addend = at.addend && p->has_full_addend ? at.addend + i * row : at.addend;
        multiply(&sum, one, partial_sums + i * row, addend, at.c + i * row);
    }
}

int64_t product_scratch(wf_context *c, const product *p) {
    int64_t partial_sums = p->slices > 1 ? round_up(p->slices * result_bytes(p), 64) : 0;
    return wf_threads(c) * p->worker_bytes + partial_sums;
}

void run_product(wf_context *c, const product *p, operands at, char *scratch) {
    int threads = wf_threads(c);
    job all = {p, at, 1, 1, scratch, scratch + threads * p->worker_bytes};
    choose_parts(&all, threads);
    int64_t count = p->batch * p->slices * all.row_parts * all.column_parts;
    if (count == 1) run_parts(&all, 0, 1, 0);
    else wf_parallel_for(c, count, p->nanoseconds / count, run_parts, &all);
    if (p->slices > 1) add_slices(p, at, all.partial_sums);
}
