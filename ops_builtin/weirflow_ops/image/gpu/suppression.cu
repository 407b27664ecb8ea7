constexpr int MOST_WARPS = 32;

// Orders by score, and then by lower index. No candidate has the key 0.
WF_DEVICE uint64_t key_of(float score, uint32_t index) {
    const uint32_t bits = bit_cast<uint32_t>(score + 0.0f);  // -0 ties with 0.
    return (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~index;
}

WF_DEVICE float score_of(uint64_t key) {
    const uint32_t bits = key >> 32;
    return bit_cast<float>(bits >> 31 ? bits ^ 1u << 31 : ~bits);
}

WF_DEVICE uint64_t best_in_block(uint64_t key) {
    __shared__ uint64_t of_warps[MOST_WARPS];
    for (int apart = 16; apart; apart /= 2) key = max(key, __shfl_xor_sync(~0u, key, apart));
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = key;
    __syncthreads();
    for (int warp = 0; warp < blockDim.x / 32; warp++) key = max(key, of_warps[warp]);
    __syncthreads();
    return key;
}

WF_DEVICE float least(float a, float b) { return b < a ? b : a; }
WF_DEVICE float most(float a, float b) { return a < b ? b : a; }

struct Box {
    float top, left, bottom, right;
    WF_DEVICE Box(const float *at)
        : top(least(at[0], at[2])), left(least(at[1], at[3])), bottom(most(at[0], at[2])),
          right(most(at[1], at[3])) {}

    WF_DEVICE float area() const { return (bottom - top) * (right - left); }

    WF_DEVICE float overlap(Box other) const {
        const float shared = most(least(bottom, other.bottom) - most(top, other.top), 0) *
                             most(least(right, other.right) - most(left, other.left), 0);
        return shared > 0 ? shared / (area() + other.area() - shared) : 0;
    }
};

// One block keeps the best box and lets it act on the others, again and again. Each thread alone
// reads and writes its share of the `keys`.
WF_DEVICE void suppress(int32_t *chosen, float *chosen_scores, int32_t *kept, uint64_t *keys,
                        const float *boxes, const float *scores, int64_t count, int64_t limit,
                        float threshold, float lowest, float sigma) {
    uint64_t mine = 0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
        mine = max(mine, keys[i] = scores[i] > lowest ? key_of(scores[i], i) : 0);
    int32_t found = 0;
    for (uint64_t best; found < limit && (best = best_in_block(mine)); found++) {
        const int64_t winner = ~(uint32_t)best;
        if (threadIdx.x == 0) chosen[found] = winner, chosen_scores[found] = score_of(best);
        const Box box(boxes + 4 * winner);
        mine = 0;
        for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
            if (!keys[i]) continue;
            const float overlap = box.overlap(boxes + 4 * i);
            float score = score_of(keys[i]);
            if (sigma > 0) score *= exp(-0.5f / sigma * (overlap * overlap));
            const bool stays = i != winner && (sigma > 0 ? score > lowest : !(overlap > threshold));
            mine = max(mine, keys[i] = stays ? key_of(score, i) : 0);
        }
    }
    if (threadIdx.x == 0) *kept = found;
}
