#include "winograd.h"

#include <stdatomic.h>

#include "weirflow_packs.h"

#define POINTS 16
#define MAX_TILES 54
#define MAX_DEPTH 512

static int64_t count_tiles(const winograd *w) {
    return w->images * divide_up(w->height, 2) * divide_up(w->width, 2);
}

bool winograd_pays(const winograd *w) {
    double tiles = count_tiles(w), pixels = (double)w->images * w->height * w->width;
    return w->depth >= 16 && w->depth <= MAX_DEPTH && w->columns >= 16 &&
           w->depth * w->columns <= 256 * 512 && tiles >= 36 && pixels >= 3 * tiles;
}

static int64_t panel_columns(const winograd *w) { return w->vectors * w->loops->lanes; }
static int64_t panel_step(const winograd *w) { return panel_columns(w) * w->loops->item; }

/* Each point's matrix is a cache line longer than it need be, so that the 16 use different sets. */
static int64_t spaced(int64_t bytes) { return round_up(bytes, 128) + 64; }

static int64_t input_row(const winograd *w) {
    return round_up(w->depth, w->loops->lanes) * w->loops->item;
}

/* The points, and after them whether the filter is moderate. */
static int64_t filter_bytes(const winograd *w) { return POINTS * w->filter_apart + 64; }

static void transform_filter(const void *plan, const void *filter, void *to) {
    const winograd *w = plan;
    char *points = to;
    points[POINTS * w->filter_apart] =
        w->loops->is_filter_moderate(filter, 9 * w->depth * w->columns);
    for (int tap = 0; tap < 9; tap++)
        w->loops->pack(&(packing){.from = (const char *)filter + w->first_tap + tap * w->tap_step,
                                  .to = points + tap * w->filter_apart,
                                  .depth = w->depth,
                                  .columns = w->columns,
                                  .from_step = w->filter_step,
                                  .from_column = w->filter_column,
                                  .to_panel = w->depth * panel_step(w),
                                  .vectors = w->vectors});
    w->loops->transform_filter(points, w->filter_apart);
}

int plan_winograd(wf_context *c, winograd *w, const char *invariant_filter) {
    int64_t item = w->loops->item;
    w->tiles = count_tiles(w);
    w->vectors = smaller(w->loops->widest, divide_up(w->columns, w->loops->lanes));
    int64_t columns = round_up(w->columns, panel_columns(w));
    w->block_columns = smaller(columns, round_up(64, panel_columns(w)));
    w->filter_apart = spaced(w->depth * columns * item);
    /* If the filter stays in L2, few tiles at a time keep the rest there too. */
    bool stays = POINTS * w->filter_apart <= 320 << 10;
    w->block_tiles = stays ? 12 : w->depth <= 128 ? 24 : MAX_TILES;
    w->input_apart = spaced(w->block_tiles * input_row(w));
    w->output_apart = spaced(w->block_tiles * w->block_columns * item);
    w->nanoseconds = w->tiles * (2.8 * w->depth * columns + 8.0 * (w->depth + columns)) /
                     w->loops->lanes;
    if (!(w->zeros = wf_allocate_state(c, w->depth * item))) return WF_RESOURCE_EXHAUSTED;
    if (!invariant_filter) return WF_OK;
    wf_packing how = {invariant_filter, transform_filter, filter_bytes(w),
                      {item, w->depth, w->columns, w->first_tap, w->tap_step, w->filter_step,
                       w->filter_column, w->vectors}};
    return (w->filter_points = wf_packed(c, &how, w)) ? WF_OK : WF_RESOURCE_EXHAUSTED;
}

/* ---- Running ---- */

typedef struct job {
    const winograd *plan;
    operands at; /* b is the filter's points */
    int64_t blocks, column_parts;
    char *scratch;
    atomic_bool is_moderate;
} job;

/* The corner of a tile in the result. */
typedef struct corner {
    int64_t image, y, x;
} corner;

static void list_corners(const winograd *w, range tiles, corner *corners) {
    int64_t across = divide_up(w->width, 2), down = divide_up(w->height, 2);
    int64_t line = tiles.begin / across;
    corner next = {line / down, line % down * 2, tiles.begin % across * 2};
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        *corners++ = next;
        if ((next.x += 2) < w->width) continue;
        next.x = 0;
        if ((next.y += 2) >= w->height) next.y = 0, next.image++;
    }
}

static bool transform_patch(const winograd *w, const char *input, corner tile, char *points) {
    const int64_t pixel = w->depth * w->loops->item, width = w->in_width, height = w->in_height;
    const int64_t top = tile.y - w->top, left = tile.x - w->left;
    const int64_t first = (tile.image * height + top) * width + left;
    const bool is_inside = top >= 0 && left >= 0 && top + 4 <= height && left + 4 <= width;
    const char *pixels[POINTS];
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 4; x++) {
            bool exists = is_inside || ((uint64_t)(top + y) < (uint64_t)height &&
                                        (uint64_t)(left + x) < (uint64_t)width);
            pixels[4 * y + x] = exists ? input + (first + y * width + x) * pixel : w->zeros;
        }
    return w->loops->transform_input(pixels, w->depth, points, w->input_apart);
}

static void finish_tile(const winograd *w, operands at, corner tile, const char *points, int64_t j,
                        int64_t columns) {
    int64_t item = w->loops->item, pixel = w->columns * item, line = w->width * pixel;
    char *first = at.c + (tile.image * w->height + tile.y) * line + tile.x * pixel + j * item;
    bool has_right = tile.x + 1 < w->width, has_bottom = tile.y + 1 < w->height;
    char *pixels[4] = {first, has_right ? first + pixel : NULL, has_bottom ? first + line : NULL,
                       has_right && has_bottom ? first + line + pixel : NULL};
    const char *bias = at.addend ? at.addend + j * item : NULL;
    w->loops->transform_output(points, w->output_apart, columns, bias, w->activation, pixels);
}

static bool convolve_block(const winograd *w, operands at, range tiles, range columns,
                           const int64_t *depths, char *inputs) {
    const int64_t item = w->loops->item, count = tiles.end - tiles.begin;
    const int64_t a_row = input_row(w), c_row = w->block_columns * item;
    char *outputs = inputs + POINTS * w->input_apart;
    corner corners[MAX_TILES];
    int64_t a_rows[MAX_TILES + MAX_TILE_ROWS], c_rows[MAX_TILES + MAX_TILE_ROWS];
    list_corners(w, tiles, corners);
    for (int64_t i = 0; i < count + MAX_TILE_ROWS; i++) {
        a_rows[i] = smaller(i, count - 1) * a_row;
        c_rows[i] = smaller(i, count - 1) * c_row;
    }
    for (int64_t i = 0; i < count; i++)
        if (!transform_patch(w, at.a, corners[i], inputs + a_rows[i])) return false;

    block piece = {.rows = count, .depth = w->depth, .a_rows = a_rows, .a_depths = depths,
                   .c_rows = c_rows, .b_step = panel_step(w), .b_panel = w->depth * panel_step(w),
                   .vectors = w->vectors};
    const bool is_far = POINTS * w->filter_apart > 1 << 20 && count >= MIN_PREFETCHING_ROWS;
    for (int64_t j = columns.begin; j < columns.end; j += w->block_columns) {
        int64_t width = smaller(w->block_columns, columns.end - j);
        piece.columns = round_up(width, w->loops->lanes);
        for (int point = 0; point < POINTS; point++) {
            piece.at.a = inputs + point * w->input_apart;
            piece.at.b = at.b + point * w->filter_apart + j * w->depth * item;
            piece.at.c = outputs + point * w->output_apart;
            if (is_far) piece.next_b = piece.at.b + (point + 1 < POINTS) * w->filter_apart;
            w->loops->tiles(&piece);
        }
        for (int64_t i = 0; i < count; i++)
            finish_tile(w, at, corners[i], outputs + c_rows[i], j, width);
    }
    return true;
}

static int64_t worker_bytes(const winograd *w) {
    return POINTS * (w->input_apart + w->output_apart);
}

static void run_blocks(void *argument, int64_t begin, int64_t end, int worker) {
    job *all = argument;
    const winograd *w = all->plan;
    int64_t depths[MAX_DEPTH];
    for (int64_t k = 0; k < w->depth; k++) depths[k] = k * w->loops->item;
    for (int64_t index = begin; index < end && all->is_moderate; index++) {
        range tiles = part_of(w->tiles, 6, index % all->blocks, all->blocks);
        range columns =
            part_of(w->columns, panel_columns(w), index / all->blocks, all->column_parts);
        char *scratch = all->scratch + worker * worker_bytes(w);
        if (!convolve_block(w, all->at, tiles, columns, depths, scratch)) all->is_moderate = false;
    }
}

int64_t winograd_scratch(wf_context *c, const winograd *w) {
    return wf_threads(c) * worker_bytes(w) + (w->filter_points ? 0 : filter_bytes(w));
}

bool run_winograd(wf_context *c, const winograd *w, operands at, char *scratch) {
    int64_t threads = wf_threads(c), blocks = divide_up(w->tiles, w->block_tiles);
    char *points = scratch + threads * worker_bytes(w);
    if (!w->filter_points) transform_filter(w, at.b, points);
    at.b = w->filter_points ? w->filter_points : points;
    if (!at.b[POINTS * w->filter_apart]) return false;
    /* With few blocks, the threads share out the filter too, and each transforms the input. */
    int64_t parts = blocks >= 4 * threads ? 1 : threads / common_divisor(threads, blocks);
    parts = smaller(parts, divide_up(w->columns, panel_columns(w)));
    job all = {w, at, blocks, parts, scratch, true};
    int64_t count = blocks * all.column_parts;
    wf_parallel_for(c, count, w->nanoseconds / count, run_blocks, &all);
    return all.is_moderate;
}
