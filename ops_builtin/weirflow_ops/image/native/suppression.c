/* NonMaxSuppressionV2 and V3 (which adds a score threshold) of float32 boxes. */
#include <math.h>
#include <string.h>

#include "weirflow.h"

enum { BOXES, SCORES, LIMIT, IOU_THRESHOLD, SCORE_THRESHOLD };

static int prepare(wf_context *c) {
    const wf_tensor *boxes = c->inputs[BOXES], *scores = c->inputs[SCORES];
    WF_REQUIRE(c, boxes->rank == 2 && boxes->dims[1] == 4 && boxes->dims[0] <= INT32_MAX,
               "The boxes must have shape [count, 4], but have %s.", WF_SHAPE(boxes));
    WF_REQUIRE(c, scores->rank == 1 && scores->count == boxes->dims[0],
               "There must be one score for each of the %lld boxes, but they have shape %s.",
               (long long)boxes->dims[0], WF_SHAPE(scores));
    for (int i = LIMIT; i < c->input_count; i++)
        WF_REQUIRE(c, c->inputs[i]->rank == 0,
                   "max_output_size and the thresholds must be scalars, but one has shape %s.",
                   WF_SHAPE(c->inputs[i]));
    wf_set_cost(c, 200.0 * scores->count);
    return WF_OK;
}

/* Candidates wait in a max-heap of keys that order by score, and then by lower index. */
static uint64_t key_of(float score, uint32_t index) {
    uint32_t bits;
    score += 0.0f; /* -0 ties with 0 */
    memcpy(&bits, &score, sizeof bits);
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | (uint32_t)~index;
}

static void sift_down(uint64_t *heap, int64_t count, int64_t at) {
    uint64_t key = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] < key) break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

/* Kept boxes lie in groups, a coordinate at a time, so that comparing with a group vectorises.
 * Unused lanes are zero: boxes without area, which overlap nothing. */
#define LANES 8
typedef struct group {
    float top[LANES], left[LANES], bottom[LANES], right[LANES], area[LANES];
} group;

typedef struct box { float top, left, bottom, right, area; } box;

static inline float least(float a, float b) { return b < a ? b : a; }
static inline float most(float a, float b) { return a < b ? b : a; }

static box box_at(const float *corners) {
    box b = {least(corners[0], corners[2]), least(corners[1], corners[3]),
             most(corners[0], corners[2]), most(corners[1], corners[3]), 0};
    b.area = (b.bottom - b.top) * (b.right - b.left);
    return b;
}

static int overlaps_any(const group *g, box b, float threshold) {
    int found = 0;
#pragma GCC unroll 1
    for (int i = 0; i < LANES; i++) {
        float height = most(least(b.bottom, g->bottom[i]) - most(b.top, g->top[i]), 0);
        float width = most(least(b.right, g->right[i]) - most(b.left, g->left[i]), 0);
        float shared = height * width;
        found |= shared / (b.area + g->area[i] - shared) > threshold;
    }
    return found;
}

static void keep(group *groups, int64_t at, box b) {
    group *g = groups + at / LANES;
    int i = at % LANES;
    if (i == 0) memset(g, 0, sizeof *g);
    g->top[i] = b.top, g->left[i] = b.left, g->bottom[i] = b.bottom, g->right[i] = b.right;
    g->area[i] = b.area;
}

static int run(wf_context *c) {
    const float *boxes = c->inputs[BOXES]->data, *scores = c->inputs[SCORES]->data;
    int64_t count = c->inputs[SCORES]->count, limit = *(const int32_t *)c->inputs[LIMIT]->data;
    float threshold = *(const float *)c->inputs[IOU_THRESHOLD]->data, floor = -INFINITY;
    if (c->input_count > SCORE_THRESHOLD) floor = *(const float *)c->inputs[SCORE_THRESHOLD]->data;
    WF_REQUIRE(c, limit >= 0, "max_output_size cannot be negative, but is %d.", (int)limit);
    WF_REQUIRE(c, threshold >= 0 && threshold <= 1, "iou_threshold must be in [0, 1], but is %g.",
               threshold);

    size_t group_count = (size_t)count / LANES + 1;
    group *groups = wf_scratch(c, group_count * sizeof(group) + (size_t)count * (8 + 4));
    if (!groups) return WF_RESOURCE_EXHAUSTED;
    uint64_t *heap = (uint64_t *)(groups + group_count);
    int32_t *chosen = (int32_t *)(heap + count);
    int64_t waiting = 0, kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (scores[i] > floor) heap[waiting++] = key_of(scores[i], (uint32_t)i);
    for (int64_t i = waiting / 2; i-- > 0;) sift_down(heap, waiting, i);

    while (waiting && kept < limit) {
        int64_t index = (uint32_t)~heap[0], g = 0;
        heap[0] = heap[--waiting];
        sift_down(heap, waiting, 0);
        box b = box_at(boxes + 4 * index);
        while (g * LANES < kept && !overlaps_any(groups + g, b, threshold)) g++;
        if (g * LANES < kept) continue;
        keep(groups, kept, b);
        chosen[kept++] = (int32_t)index;
    }

    WF_TRY(wf_resize(c, 0, 1, &kept));
    void *out = wf_mutable_data(c, 0);
    if (kept && !out) return WF_RESOURCE_EXHAUSTED;
    if (kept) memcpy(out, chosen, (size_t)kept * sizeof *chosen);
    return WF_OK;
}

const wf_kernel non_max_suppression = WF_KERNEL(prepare, run);
