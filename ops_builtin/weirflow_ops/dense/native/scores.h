/* The softmax inside attention. Each query has a lane to itself, so nothing crosses lanes. */
#include "../../exponential.h"

#define SUMMED_KEYS 128 /* Longer sums are made of sums of this many. */

DEFINE_EXPONENTIAL(exponential, real, vector, mask, fma_vector)

INLINE vector blend(mask where, vector yes, vector no) {
    return (vector)((where & (mask)yes) | (~where & (mask)no));
}

/* A NaN in `value` is passed over: it reaches all of its query's weights through their sum. */
INLINE vector higher(vector value, vector peak) {
#ifdef WIDE
    return WIDE(max)(value, peak);
#else
    return blend(value > peak, value, peak);
#endif
}

INLINE void apply_mask(const struct score_mask *m, int64_t key, vector *row, const int V) {
    const char *at = m->at + key * m->step;
    UNROLLED (int v = 0; v < V; v++) {
        vector value = m->is_panel ? load(at + v * WF_VECTOR_BYTES) : splat(load_real(at));
        if (m->selects) row[v] = blend(value != 0, row[v], splat(m->fill));
        else row[v] += value;
    }
}

INLINE void normalize_panel(const scores *p, const int V) {
    const int64_t keys = p->keys, step = p->step;
    const vector scale = splat(p->scale);
    vector peaks[WIDEST], totals[WIDEST], row[WIDEST];
    UNROLLED (int v = 0; v < V; v++) peaks[v] = splat(-INFINITY), totals[v] = splat(0);
    char *at = p->at;
    for (int64_t key = 0; key < keys; key++, at += step) {
        UNROLLED (int v = 0; v < V; v++) row[v] = load(at + v * WF_VECTOR_BYTES) * scale;
        for (int m = 0; m < p->mask_count; m++) apply_mask(&p->masks[m], key, row, V);
        UNROLLED (int v = 0; v < V; v++) {
            store(at + v * WF_VECTOR_BYTES, row[v]);
            peaks[v] = higher(row[v], peaks[v]);
        }
    }
    at = p->at;
    for (int64_t first = 0; first < keys; first += SUMMED_KEYS) {
        vector sums[WIDEST] = {0};
        for (int64_t left = smaller(SUMMED_KEYS, keys - first); left; left--, at += step)
            UNROLLED (int v = 0; v < V; v++) {
                vector weight = exponential(load(at + v * WF_VECTOR_BYTES) - peaks[v]);
                store(at + v * WF_VECTOR_BYTES, weight);
                sums[v] += weight;
            }
        UNROLLED (int v = 0; v < V; v++) totals[v] += sums[v];
    }
    /* To divide the results in place of the weights would let a sum of large values overflow. */
    mask kept[WIDEST];
    UNROLLED (int v = 0; v < V; v++) {
        totals[v] = 1 / totals[v];
        kept[v] = (totals[v] == totals[v]) | (p->clears_nans ? 0 : -1);
    }
    at = p->at;
    for (int64_t key = 0; key < keys; key++, at += step)
        UNROLLED (int v = 0; v < V; v++) {
            vector weight = load(at + v * WF_VECTOR_BYTES) * totals[v];
            store(at + v * WF_VECTOR_BYTES, (vector)((mask)weight & kept[v]));
        }
}

static void rescale(char *at, int64_t bytes, double scale) {
    for (char *end = at + bytes; at < end; at += WF_VECTOR_BYTES) store(at, load(at) * (real)scale);
}

static void normalize_scores(const scores *p) {
    UNROLLED (int vectors = 1; vectors <= WIDEST; vectors++)
        if (p->vectors == vectors) normalize_panel(p, vectors);
}
