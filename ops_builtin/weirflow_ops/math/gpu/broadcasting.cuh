// Functions of arrays that broadcast. `layout_of` in broadcasting.py makes the layouts.

#include "../../array/gpu/words.cuh"

// Where input K of INPUTS has what broadcasts to this index. The compiler shares the divisions.
template <int K, int INPUTS, int N>
WF_DEVICE int64_t offset_of(int64_t index, const Ints<N> &layout) {
    int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < N - INPUTS; axis += INPUTS + 3)
        offset += divisor_at(layout, axis + INPUTS).peel(index) * layout[axis + K];
    return offset + index * layout[N - INPUTS + K];
}

// The function of the inputs' elements for one index of the output. Each level of the recursion
// takes the first pointer off the arguments, and puts its element last.
template <int K = 0, int N, typename Function, typename First, typename... Rest>
WF_DEVICE auto call_at(int64_t index, const Ints<N> &layout, Function function, First first,
                       Rest... rest) {
    constexpr int INPUTS = 1 + sizeof...(Rest);
    if constexpr (K == INPUTS) return function(first, rest...);
    else return call_at<K + 1>(index, layout, function, rest..., first[offset_of<K, INPUTS>(index, layout)]);
}

template <typename Function, typename Y, int N, typename... Xs>
WF_DEVICE void apply(Y *y, int64_t count, Ints<N> layout, const Xs *...inputs) {
    WF_EACH(i, count) y[i] = call_at(i, layout, Function{}, inputs...);
}
