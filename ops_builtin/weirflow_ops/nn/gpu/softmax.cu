#include "../../reductions/gpu/teams.cuh"

// The sum of the exponentials of some numbers is exp(top) * sum, where `top` is the largest.
template <typename T>
struct Exponentials {
    T top, sum;

    static WF_DEVICE Exponentials of(T x) { return {x, x < (T)INFINITY ? T(1) : (T)NAN}; }
    static WF_DEVICE Exponentials neutral() { return {(T)-INFINITY, T(0)}; }
    static WF_DEVICE Exponentials combine(Exponentials a, Exponentials b) {
        const T scale = exp(a.top == b.top ? T(0) : -fabs(a.top - b.top));
        if (a.top > b.top) return {a.top, a.sum + b.sum * scale};
        return {b.top, b.sum + a.sum * scale};
    }
};

template <typename T>
WF_DEVICE Exponentials<T> of_part(const Lane &lane, const T *x) {
    return lane.fold<Exponentials<T>>(lane.begin, lane.end,
                                      [&](int64_t i) { return Exponentials<T>::of(x[lane.index(i)]); });
}

template <typename T>
WF_DEVICE void sum_parts(T *parts, const T *x, Ints<7> teams) {
    const Lane lane(teams);
    const Exponentials<T> total = of_part(lane, x);
    if (lane.leads()) parts[2 * lane.slot] = total.top, parts[2 * lane.slot + 1] = total.sum;
}

// `parts` is from `sum_parts`, and is read only if the lines have several.
template <typename T>
WF_DEVICE Exponentials<T> of_line(const Lane &lane, const T *x, const T *parts) {
    if (lane.parts == 1) return of_part(lane, x);
    return lane.fold<Exponentials<T>>(0, lane.has_line ? lane.parts : 0, [&](int64_t i) {
        const T *part = parts + 2 * lane.index(i, lane.parts);
        return Exponentials<T>{part[0], part[1]};
    });
}

// y = result(x, position) over the lane's share of its line.
template <typename T, typename Result>
WF_DEVICE void write_part(const Lane &lane, T *__restrict__ y, const T *__restrict__ x,
                          Result result) {
#pragma unroll 4
    for (int64_t i = lane.begin + lane.number; i < lane.end; i += lane.lanes)
        y[lane.index(i)] = result(x[lane.index(i)], i);
}

template <typename T>
WF_DEVICE void softmax(T *y, const T *x, const T *parts, Ints<7> teams, bool is_log) {
    const Lane lane(teams);
    const Exponentials<T> total = of_line(lane, x, parts);
    const T scale = is_log ? log(total.sum) : 1 / total.sum;
    write_part(lane, y, x, [&](T logit, int64_t) {
        return is_log ? logit - total.top - scale : exp(logit - total.top) * scale;
    });
}

template <typename T, typename Label>
WF_DEVICE void cross_entropy(T *loss, T *backprop, const T *x, const Label *labels, const T *parts,
                             Ints<7> teams, Fault fault) {
    const Lane lane(teams);
    const Exponentials<T> total = of_line(lane, x, parts);
    if (!lane.has_line) return;
    const int64_t label = labels[lane.outer];
    if (lane.leads() && lane.part == 0) {
        const bool is_valid = 0 <= label && label < lane.length;
        if (!is_valid) fault.report(label, lane.length);
        loss[lane.outer] = is_valid ? log(total.sum) - (x[lane.index(label)] - total.top) : (T)NAN;
    }
    const T scale = 1 / total.sum;
    write_part(lane, backprop, x, [&](T logit, int64_t i) {
        return exp(logit - total.top) * scale - (i == label);
    });
}
