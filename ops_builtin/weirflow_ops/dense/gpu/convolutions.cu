// Convolutions with channels last. `I` is an integer type that holds every index.
//
// Each group is a matrix product. Its left factor has a row for each output pixel, the patch of
// the input under the filter, and so a column for each tap and channel of the group.

#include "sums.cuh"

struct Axis {
    Divisor size, taps, output, stride;
    int64_t dilation, padding;
};

template <int RANK, typename I>
struct Window {
    Divisor groups, depth, width;  // A group has `depth` channels of input, and `width` of output.
    Divisor patch;                 // Its taps times its depth.
    Axis axes[RANK];

    // An image and the place of a filter's first tap in it, or a channel and a tap's offsets.
    struct Place {
        I index, along[RANK];
    };

    WF_DEVICE I inputs() const { return groups.value * depth.value; }
    WF_DEVICE I outputs() const { return groups.value * width.value; }

    WF_DEVICE Place corner(I pixel) const {
        Place place;
#pragma unroll
        for (int a = RANK - 1; a >= 0; a--)
            place.along[a] = axes[a].output.peel(pixel) * (I)axes[a].stride.value - (I)axes[a].padding;
        place.index = pixel;
        return place;
    }

    WF_DEVICE Place offset(I column) const {
        Place place;
        place.index = depth.peel(column);
#pragma unroll
        for (int a = RANK - 1; a >= 0; a--)
            place.along[a] = (a ? axes[a].taps.peel(column) : column) * (I)axes[a].dilation;
        return place;
    }

    template <typename T>
    WF_DEVICE T read(const T *group, const Place &corner, const Place &offset) const {
        I pixel = corner.index;
        bool is_inside = true;
#pragma unroll
        for (int a = 0; a < RANK; a++) {
            I at = corner.along[a] + offset.along[a];
            is_inside &= 0 <= at && at < (I)axes[a].size.value;
            pixel = pixel * (I)axes[a].size.value + (is_inside ? at : 0);
        }
        return is_inside ? group[pixel * inputs() + offset.index] : T{};
    }

    // Calls `visit(pixel, tap)` for each input pixel under the filter at this corner.
    template <int A = 0, typename Visit>
    WF_DEVICE void each_input(const Place &corner, I pixel, I tap, Visit visit) const {
        if constexpr (A == RANK) visit(pixel, tap);
        else
            for (I t = 0, taps = axes[A].taps.value, size = axes[A].size.value; t < taps; t++) {
                I at = corner.along[A] + t * (I)axes[A].dilation;
                if (0 <= at && at < size)
                    each_input<A + 1>(corner, pixel * size + at, tap * taps + t, visit);
            }
    }

    // Calls `visit(pixel, tap)` for each output pixel that this input pixel is part of.
    template <typename Visit>
    WF_DEVICE void each_output(I pixel, Visit visit) const {
        Place place;
#pragma unroll
        for (int a = RANK - 1; a >= 0; a--) place.along[a] = axes[a].size.peel(pixel) + (I)axes[a].padding;
        each_output_from<0>(place, pixel, 0, visit);
    }

    template <int A, typename Visit>
    WF_DEVICE void each_output_from(const Place &place, I pixel, I tap, Visit visit) const {
        if constexpr (A == RANK) visit(pixel, tap);
        else
            for (I t = 0, taps = axes[A].taps.value, size = axes[A].output.value; t < taps; t++) {
                I at = place.along[A] - t * (I)axes[A].dilation;
                if (at >= 0 && axes[A].stride.peel(at) == 0 && at < size)
                    each_output_from<A + 1>(place, pixel * size + at, tap * taps + t, visit);
            }
    }
};

template <typename I, int FIELDS>
WF_DEVICE auto window_of(Ints<FIELDS> fields) {
    return bit_cast<Window<(FIELDS - 12) / 14, I>>(fields);
}

// ---- Directly, for narrow groups ----

template <typename I, typename T, int FIELDS>
WF_DEVICE void convolve(T *y, int64_t size, const T *x, const T *filter, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    WF_EACH(item, size) {
        I pixel = item, within = w.width.peel(pixel), group = w.groups.peel(pixel);
        I depth = w.depth.value, channel = group * (I)w.width.value + within;
        auto corner = w.corner(pixel);
        T sum{};
        w.each_input(corner, corner.index, 0, [&](I source, I tap) {
            const T *values = x + source * w.inputs() + group * depth;
            const T *weights = filter + tap * depth * w.outputs() + channel;
            if (depth == 1) sum = multiply_add(*values, *weights, sum);
            else
                for (I c = 0; c < depth; c++)
                    sum = multiply_add(values[c], weights[c * w.outputs()], sum);
        });
        y[item] = sum;
    }
}

template <typename I, typename T, int FIELDS>
WF_DEVICE void input_gradient(T *dx, int64_t size, const T *dy, const T *filter, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    WF_EACH(item, size) {
        I pixel = item, channel = w.depth.peel(pixel), width = w.width.value;
        I first = w.groups.peel(pixel) * width;
        T sum{};
        w.each_output(pixel, [&](I target, I tap) {
            const T *values = dy + target * w.outputs() + first;
            const T *weights = filter + (tap * (I)w.depth.value + channel) * w.outputs() + first;
            if (width == 1) sum = multiply_add(*values, *weights, sum);
            else
                for (I c = 0; c < width; c++) sum = multiply_add(values[c], weights[c], sum);
        });
        dx[item] = sum;
    }
}

template <bool IS_SHARED, typename I, typename T, int FIELDS>
WF_DEVICE void filter_gradient(T *dw, Ints<5> sharing, const T *x, const T *dy, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    auto partial = [&](I column, I first, I end, int step) {
        I within = w.width.peel(column), group = w.groups.peel(column);
        const T *values = x + group * w.depth.value, *slopes = dy + group * w.width.value + within;
        auto offset = w.offset(column);
        T sum{};
#pragma unroll 4
        for (I pixel = first; pixel < end; pixel += step)
            sum = multiply_add(w.read(values, w.corner(pixel), offset), slopes[pixel * w.outputs()], sum);
        return sum;
    };
    share_sums<IS_SHARED>(dw, bit_cast<Sharing>(sharing), partial, [](int64_t item) { return item; });
}

// ---- By tiles, which read the patches where they lie ----

// A factor whose lines are the patches, or else their columns.
template <bool ARE_LINES, typename T, typename W>
struct Patches {
    const T *group;
    W window;
    using Place = typename W::Place;
    WF_DEVICE bool is_deep() const { return ARE_LINES; }
    WF_DEVICE Place line(int64_t i) const { return ARE_LINES ? window.corner(i) : window.offset(i); }
    WF_DEVICE Place term(int64_t k) const { return ARE_LINES ? window.offset(k) : window.corner(k); }
    WF_DEVICE T at(const Place &line, const Place &term) const {
        return ARE_LINES ? window.read(group, line, term) : window.read(group, term, line);
    }
};

// The convolution if `other` is the filter, and the filter's gradient if it is the output's.
template <bool IS_FORWARD, int DOWN, int ACROSS, typename I, typename T, int FIELDS>
WF_DEVICE void by_tiles(T *out, Ints<7> tiling, const T *x, const T *other, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    using Left = Patches<IS_FORWARD, T, decltype(w)>;
    auto left_of = [&](int64_t group) { return Left{x + group * w.depth.value, w}; };
    auto right_of = [&](int64_t group) {
        return Lines<T>{other + group * w.width.value, 1, w.outputs(), false};
    };
    multiply_tiles<DOWN, ACROSS>(out, bit_cast<Tiling>(tiling), left_of, right_of);
}

// ---- With the patches of some output pixels, from `first` on, in memory: [pixel, group, column] ----

template <typename I, typename T, int FIELDS>
WF_DEVICE void unfold(T *patches, int64_t size, const T *x, int64_t first, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    WF_EACH(item, size) {
        I pixel = item, column = w.patch.peel(pixel), group = w.groups.peel(pixel);
        patches[item] = w.read(x + group * w.depth.value, w.corner(first + pixel), w.offset(column));
    }
}

// Each of `size` elements of dx, from `start` on, gathers what the patches hold for it.
template <typename I, typename T, int FIELDS>
WF_DEVICE void fold(T *dx, int64_t start, int64_t size, const T *patches, int64_t first, int64_t end,
                    bool adds, Ints<FIELDS> fields) {
    auto w = window_of<I>(fields);
    WF_EACH(item, size) {
        I pixel = start + item, channel = w.depth.peel(pixel), group = w.groups.peel(pixel);
        T sum = adds ? dx[start + item] : T{};
        w.each_output(pixel, [&](I target, I tap) {
            if (target < (I)first || target >= (I)end) return;
            I patch = (target - (I)first) * (I)w.groups.value + group;
            sum = add(sum, patches[patch * (I)w.patch.value + tap * (I)w.depth.value + channel]);
        });
        dx[start + item] = sum;
    }
}
