// Arithmetic that is spelled alike for integers, which wrap, and for real and complex numbers.

template <typename T> WF_DEVICE T conjugate(T x) { return x; }
template <typename T> WF_DEVICE Complex<T> conjugate(Complex<T> z) { return {z.real, -z.imag}; }

template <typename T>
WF_DEVICE T multiply_add(T a, T b, T sum) {
    if constexpr (sizeof(T) == 8) return (T)((uint64_t)a * (uint64_t)b + (uint64_t)sum);
    else return (T)((uint32_t)a * (uint32_t)b + (uint32_t)sum);
}
WF_DEVICE float multiply_add(float a, float b, float sum) { return fmaf(a, b, sum); }
WF_DEVICE double multiply_add(double a, double b, double sum) { return fma(a, b, sum); }
template <typename T>
WF_DEVICE Complex<T> multiply_add(Complex<T> a, Complex<T> b, Complex<T> sum) {
    return {multiply_add(a.real, b.real, multiply_add(-a.imag, b.imag, sum.real)),
            multiply_add(a.real, b.imag, multiply_add(a.imag, b.real, sum.imag))};
}

template <typename T> WF_DEVICE T add(T a, T b) { return a + b; }
WF_DEVICE int32_t add(int32_t a, int32_t b) { return (int32_t)((uint32_t)a + (uint32_t)b); }
WF_DEVICE int64_t add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

// A size to divide by, without the GPU's slow division. `inverse` is (2^63 - 1) / size.
struct Radix {
    int64_t size, inverse;

    // Takes the lowest digit off a number that is not negative.
    template <typename I>
    WF_DEVICE I take(I &number) const {
        I quotient;  // At most 1 too small.
        if constexpr (sizeof(I) == 4) quotient = __umulhi(number, (uint32_t)(inverse >> 31));
        else quotient = __umul64hi(number, (uint64_t)inverse << 1);
        I digit = number - quotient * (I)size;
        bool is_short = digit >= (I)size;
        number = quotient + is_short;
        return is_short ? digit - (I)size : digit;
    }
};
