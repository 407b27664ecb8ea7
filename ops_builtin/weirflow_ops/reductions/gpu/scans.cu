#include "teams.cuh"

// Gives the total of all the lanes' values, and in `before` that of the earlier lanes'.
template <typename How, typename T>
WF_DEVICE T scan_lanes(const Lane &lane, T value, T &before) {
    const int size = lane.columns * lane.lanes, in_warp = size < WARP ? size : WARP;
    const int thread = threadIdx.x, place = thread & (in_warp - 1);
    for (int apart = lane.columns; apart < in_warp; apart *= 2) {
        const T earlier = of_thread(value, thread - apart);
        if (place >= apart) value = How::combine(earlier, value);
    }
    before = of_thread(value, thread - lane.columns);
    if (place < lane.columns) before = How::neutral();
    T total = of_thread(value, thread | (in_warp - lane.columns));
    if (size > WARP) {
        T earlier_warps;
        total = lane.across_warps<How>(total, earlier_warps);
        before = How::combine(earlier_warps, before);
    }
    return total;
}

// `carries` is the inclusive scan of the parts' totals, and is read only if there are several.
template <template <typename> class Combiner, typename T>
WF_DEVICE void scan(T *y, const T *x, const T *carries, Ints<7> teams, bool exclusive,
                    bool reverse) {
    using How = Combiner<T>;
    const Lane lane(teams);
    const int64_t previous = lane.part + (reverse ? 1 : -1), count = lane.end - lane.begin;
    const bool has_carry = lane.has_line && 0 <= previous && previous < lane.parts;
    T carry = has_carry ? carries[lane.index(previous, lane.parts)] : How::neutral();
    const int64_t start = lane.index(reverse ? lane.end - 1 : lane.begin);
    const int64_t step = reverse ? -lane.step : lane.step;

    // Every thread goes round as often as the longest part needs, since they exchange totals.
    for (int64_t done = 0; done < lane.part_length; done += ABREAST * lane.lanes) {
        const int64_t first = done + ABREAST * lane.number;
        T values[ABREAST], running = carry;
#pragma unroll
        for (int k = 0; k < ABREAST; k++)
            values[k] = first + k < count ? x[start + (first + k) * step] : How::neutral();
        if (lane.lanes > 1) {
            T mine = values[0], before;
#pragma unroll
            for (int k = 1; k < ABREAST; k++) mine = How::combine(mine, values[k]);
            carry = How::combine(carry, scan_lanes<How>(lane, mine, before));
            running = How::combine(running, before);
        }
#pragma unroll
        for (int k = 0; k < ABREAST; k++) {
            const bool opens = !has_carry && first + k == 0;
            const T without = opens ? How::of_nothing() : running;
            running = opens ? values[k] : How::combine(running, values[k]);
            if (first + k < count) y[start + (first + k) * step] = exclusive ? without : running;
        }
        if (lane.lanes == 1) carry = running;
    }
}
