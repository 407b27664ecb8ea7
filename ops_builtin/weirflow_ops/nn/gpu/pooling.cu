// Pooling over the middle axes of [outer, depth, height, width, inner]. A thread writes one
// element, so a gradient gathers from the windows over it. I is the type of an index.

#include "../../reductions/gpu/combiners.cuh"

template <typename I>
struct Span {
    I begin, end;
};

template <typename I>
struct Axis {
    I size, count, window, stride, padding;

    // The elements of a window.
    WF_DEVICE Span<I> inside(I number) const {
        const I start = number * stride - padding;
        return {start > 0 ? start : 0, start + window < size ? start + window : size};
    }

    // The windows over an element.
    WF_DEVICE Span<I> over(I position) const {
        const I padded = position + padding, end = padded / stride + 1;
        return {padded < window ? 0 : (padded - window) / stride + 1, end < count ? end : count};
    }
};

// The inputs that an output's window holds, or else the outputs that an input reaches.
template <typename I>
struct Box {
    Axis<I> axes[3];
    Span<I> spans[3];
    I sizes[3], outer, inner, channel;

    WF_DEVICE Box(Ints<16> layout, I index, bool is_window) {
        inner = layout[15], outer = index;
        channel = take(inner);
#pragma unroll
        for (int a = 2; a >= 0; a--) {
            const int at = 5 * a;
            axes[a] = {(I)layout[at], (I)layout[at + 1], (I)layout[at + 2], (I)layout[at + 3],
                       (I)layout[at + 4]};
            sizes[a] = is_window ? axes[a].size : axes[a].count;
            const I position = take(is_window ? axes[a].count : axes[a].size);
            spans[a] = is_window ? axes[a].inside(position) : axes[a].over(position);
        }
    }

    // Splits the last axis off `outer`.
    WF_DEVICE I take(I size) {
        if (size == 1) return 0;
        const I position = outer % size;
        outer /= size;
        return position;
    }

    WF_DEVICE I index(I d, I h, I w) const {
        return (((outer * sizes[0] + d) * sizes[1] + h) * sizes[2] + w) * inner + channel;
    }

    template <typename Visit>
    WF_DEVICE void each(Visit visit) const {
        for (I d = spans[0].begin; d < spans[0].end; d++)
            for (I h = spans[1].begin; h < spans[1].end; h++)
                for (I w = spans[2].begin; w < spans[2].end; w++) visit(index(d, h, w), d, h, w);
    }
};

template <typename I>
WF_DEVICE I volume(Span<I> depth, Span<I> height, Span<I> width) {
    return (depth.end - depth.begin) * (height.end - height.begin) * (width.end - width.begin);
}

// The index of a window's first maximum or NaN.
template <typename T, typename I>
WF_DEVICE I winner(const T *x, Ints<16> layout, I output) {
    const Box<I> box(layout, output, true);
    I found = box.index(box.spans[0].begin, box.spans[1].begin, box.spans[2].begin);
    T best = x[found];
    box.each([&](I i, I, I, I) {
        const T value = x[i];
        if (value > best || (value != value && best == best)) best = value, found = i;
    });
    return found;
}

template <typename T, typename I>
WF_DEVICE void at_winners(T *y, const T *x, const T *values, Ints<16> layout, I count) {
    WF_EACH(i, count) y[i] = values[winner(x, layout, (I)i)];
}

template <typename T, typename I>
WF_DEVICE void find_winners(I *winners, const T *x, Ints<16> layout, I count) {
    WF_EACH(i, count) winners[i] = winner(x, layout, (I)i);
}

template <typename T, typename P, typename I>
WF_DEVICE void with_positions(T *y, P *positions, const T *x, int64_t period, Fault fault,
                              Ints<16> layout, I count) {
    WF_EACH(i, count) {
        const I found = winner(x, layout, (I)i), position = found % (I)period;
        if (position > highest<P>()) fault.report(position);
        y[i] = x[found], positions[i] = (P)position;
    }
}

template <typename T, typename I>
WF_DEVICE void max_gradient(T *dx, const T *dy, const I *winners, Ints<16> layout, I count) {
    WF_EACH(i, count) {
        T total = 0;
        Box<I>(layout, (I)i, false).each([&](I output, I, I, I) {
            if (winners[output] == i) total = Sum<T>::combine(total, dy[output]);
        });
        dx[i] = total;
    }
}

template <typename T, typename I>
WF_DEVICE void average(T *y, const T *x, Ints<16> layout, I count) {
    WF_EACH(i, count) {
        const Box<I> box(layout, (I)i, true);
        T total = 0;
        box.each([&](I input, I, I, I) { total += x[input]; });
        y[i] = total / (T)volume(box.spans[0], box.spans[1], box.spans[2]);
    }
}

template <typename T, typename I>
WF_DEVICE void average_gradient(T *dx, const T *dy, Ints<16> layout, I count) {
    WF_EACH(i, count) {
        const Box<I> box(layout, (I)i, false);
        T total = 0;
        box.each([&](I output, I d, I h, I w) {
            const Axis<I> *axes = box.axes;
            const I size = volume(axes[0].inside(d), axes[1].inside(h), axes[2].inside(w));
            total += dy[output] / (T)size;
        });
        dx[i] = total;
    }
}
