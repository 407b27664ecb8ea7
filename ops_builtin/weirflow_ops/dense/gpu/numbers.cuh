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
