/* The loop of depthwise.h: tiles of R pixels and V vectors of output channels. */

/* `count` is that of the output channels in the last vector. `owners` gives each lane's first input
 * channel, counted from that of lane 0. */
INLINE void slide_tile(const stretch *p, int64_t x, int64_t j, int64_t count, mask owners,
                       const bool is_plain, const int R, const int V) {
    const int64_t inputs = is_plain ? 1 : p->in_channels / p->groups, row = p->out_channels * ITEM;
    const int64_t first = is_plain ? j : j * p->in_channels / p->out_channels;
    const int64_t used = is_plain ? count : count * p->in_channels / p->out_channels;
    const char *b = p->at.b + j * ITEM;
    vector sums[4][4], left[4][4];
    EACH(R, V) sums[r][v] = splat(0);
    for (const tap *t = p->taps; t < p->taps + p->tap_count; t++) {
        EACH(R, V) {
            const char *at = t->at + (x + r) * t->step + first * ITEM + v * WF_VECTOR_BYTES;
            left[r][v] = used == LANES ? load(at) : load_first(at, used);
        }
        for (int64_t k = 0; k < inputs; k++, b += row) EACH(R, V) {
            vector right = count == LANES ? load(b + v * WF_VECTOR_BYTES) : load_first(b, count);
            vector mine = left[r][v];
            if (!is_plain) mine = shuffle(mine, mine, owners + (whole)k);
            sums[r][v] = fma_vector(mine, right, sums[r][v]);
        }
    }
    const vector ceiling = splat(ceiling_of(p->activation));
    EACH(R, V) {
        const int64_t at = j * ITEM + v * WF_VECTOR_BYTES;
        if (p->at.addend) sums[r][v] += load_first(p->at.addend + at, count);
        if (p->activation) sums[r][v] = clamp(sums[r][v], ceiling);
        store_first(p->at.c + (x + r) * row + at, sums[r][v], count);
    }
}

/* All the channels of R pixels. Plain groups have one channel in and one out. */
INLINE void slide_pixels(const stretch *p, int64_t x, mask owners, const bool is_plain,
                         const int R, const int V) {
    int64_t j = 0;
    for (; j + V * LANES <= p->out_channels; j += V * LANES)
        slide_tile(p, x, j, LANES, owners, is_plain, R, V);
    for (; j < p->out_channels; j += LANES)
        slide_tile(p, x, j, smaller(LANES, p->out_channels - j), owners, is_plain, R, 1);
}

static void slide(const stretch *given) {
    const stretch p = *given; /* A copy, which no store can alias. */
    mask owners = lane_numbers();
    int64_t x = 0;
    if (p.groups == p.out_channels) {
        for (; x + 4 <= p.pixels; x += 4) slide_pixels(&p, x, owners, true, 4, 2);
        for (; x < p.pixels; x++) slide_pixels(&p, x, owners, true, 1, 4);
        return;
    }
    owners = owners / (whole)(p.out_channels / p.groups) * (whole)(p.in_channels / p.groups);
    for (; x + 4 <= p.pixels; x += 4) slide_pixels(&p, x, owners, false, 4, 1);
    for (; x < p.pixels; x++) slide_pixels(&p, x, owners, false, 1, 1);
}
