// Associative ways to combine two values. Combining with `neutral` changes nothing, not even the
// sign of a zero, and `of_nothing` is the result for no values.

#ifndef REDUCTIONS_COMBINERS_CUH
#define REDUCTIONS_COMBINERS_CUH

template <typename T> constexpr bool is_integer = true;
template <> constexpr bool is_integer<float> = false;
template <> constexpr bool is_integer<double> = false;
template <typename T> constexpr bool is_integer<Complex<T>> = false;

template <typename T>
WF_DEVICE T highest() {
    if constexpr (!is_integer<T>) return INFINITY;
    else if constexpr (T(-1) > T(0)) return T(-1);
    else return T(~0ull >> (65 - 8 * sizeof(T)));
}

template <typename T>
WF_DEVICE T lowest() {
    if constexpr (!is_integer<T>) return -INFINITY;
    else if constexpr (T(-1) > T(0)) return T(0);
    else return T(-highest<T>() - 1);
}

template <typename T>
struct Sum {
    static WF_DEVICE T of_nothing() { return T{}; }
    static WF_DEVICE T neutral() { return T(-T{}); }
    static WF_DEVICE T combine(T a, T b) {
        if constexpr (is_integer<T>) return T((uint64_t)a + (uint64_t)b);
        else return a + b;
    }
};

template <typename T>
struct Prod {
    static WF_DEVICE T of_nothing() { return neutral(); }
    static WF_DEVICE T neutral() { return T{1}; }
    static WF_DEVICE T combine(T a, T b) {
        if constexpr (is_integer<T>) return T((uint64_t)a * (uint64_t)b);
        else return a * b;
    }
};

template <typename T>
struct Max {
    static WF_DEVICE T of_nothing() { return neutral(); }
    static WF_DEVICE T neutral() { return lowest<T>(); }
    static WF_DEVICE bool beats(T a, T b) { return a > b; }
    static WF_DEVICE T combine(T a, T b) { return b > a || b != b ? b : a; }
};

template <typename T>
struct Min {
    static WF_DEVICE T of_nothing() { return neutral(); }
    static WF_DEVICE T neutral() { return highest<T>(); }
    static WF_DEVICE bool beats(T a, T b) { return a < b; }
    static WF_DEVICE T combine(T a, T b) { return b < a || b != b ? b : a; }
};

template <typename T>
struct LogSumExp {
    static WF_DEVICE T of_nothing() { return neutral(); }
    static WF_DEVICE T neutral() { return -INFINITY; }
    static WF_DEVICE T combine(T a, T b) {
        const T gap = a == b ? T(0) : fabs(a - b);  // Infinities may be equal.
        return (a > b ? a : b) + log1p(exp(-gap));
    }
};

template <typename T>
WF_DEVICE T divided(T total, int64_t count) { return total / (T)count; }

template <typename T>
WF_DEVICE Complex<T> divided(Complex<T> total, int64_t count) {
    return {total.real / (T)count, total.imag / (T)count};
}

#endif
