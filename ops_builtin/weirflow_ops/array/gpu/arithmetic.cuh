// Ways to combine an element with an update, as the CPU does. Integers wrap around.

template <typename T> struct Wrapping { using Type = uint64_t; };
template <> struct Wrapping<float> { using Type = float; };
template <> struct Wrapping<double> { using Type = double; };
template <typename T> struct Wrapping<Complex<T>> { using Type = Complex<T>; };

template <typename T>
WF_DEVICE typename Wrapping<T>::Type wrapping(T x) { return x; }

struct Add {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return T(wrapping(a) + wrapping(b)); }
};

struct Sub {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return T(wrapping(a) - wrapping(b)); }
};

struct Mul {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return T(wrapping(a) * wrapping(b)); }
};

struct Min {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return a < b || a != a ? a : b; }
};

struct Max {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return a > b || a != a ? a : b; }
};

struct Div {
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const { return a / b; }

    // Smith's method, which squares nothing and so does not overflow early.
    template <typename T>
    WF_DEVICE Complex<T> operator()(Complex<T> a, Complex<T> b) const {
        if (b.real == 0 && b.imag == 0) return {a.real / fabs(b.real), a.imag / fabs(b.real)};
        if (fabs(b.real) < fabs(b.imag)) a = {a.imag, -a.real}, b = {b.imag, -b.real};
        const T ratio = b.imag / b.real, scale = 1 / (b.real + b.imag * ratio);
        return {(a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale};
    }
};

struct IntegerDiv {
    Fault by_zero;
    template <typename T>
    WF_DEVICE T operator()(T a, T b) const {
        if (b == 0) return by_zero.report(), a;
        return T(-1) < T(0) && b == T(-1) ? T(0 - wrapping(a)) : T(a / b);
    }
};
