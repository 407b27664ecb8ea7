// What the algorithms need of a matrix's elements, whether they are real or complex.

#include "../../dense/gpu/numbers.cuh"

template <typename T> WF_DEVICE T real_of(T x) { return x; }
template <typename T> WF_DEVICE T real_of(Complex<T> z) { return z.real; }
template <typename T> WF_DEVICE T imag_of(T x) { return 0; }
template <typename T> WF_DEVICE T imag_of(Complex<T> z) { return z.imag; }
template <typename T> WF_DEVICE T magnitude(T x) { return fabs(x); }
template <typename T> WF_DEVICE T magnitude(Complex<T> z) { return hypot(z.real, z.imag); }
template <typename T> WF_DEVICE bool is_zero(T x) { return real_of(x) == 0 && imag_of(x) == 0; }
template <typename T> WF_DEVICE bool is_finite(T x) { return isfinite(real_of(x)) && isfinite(imag_of(x)); }

template <typename T> using Real = decltype(real_of(T{}));
template <typename T> constexpr bool IS_COMPLEX = sizeof(T) > sizeof(Real<T>);

template <typename T, typename Part>
WF_DEVICE T from_parts(Part real, Part imag) {
    if constexpr (IS_COMPLEX<T>) return {(Real<T>)real, (Real<T>)imag};
    else return (T)real;
}

template <typename T, typename From>
WF_DEVICE T as(From x) {
    return from_parts<T>(real_of(x), imag_of(x));
}

template <typename T>
WF_DEVICE T over_real(T x, Real<T> divisor) {
    return from_parts<T>(real_of(x) / divisor, imag_of(x) / divisor);
}

template <typename T>
WF_DEVICE T times_power_of_two(T x, int exponent) {
    return from_parts<T>(ldexp((double)real_of(x), exponent), ldexp((double)imag_of(x), exponent));
}

template <typename T> WF_DEVICE T divide(T a, T b) { return a / b; }

// Smith's method, in which no square overflows.
template <typename T>
WF_DEVICE Complex<T> divide(Complex<T> a, Complex<T> b) {
    if (fabs(b.real) < fabs(b.imag)) a = {a.imag, -a.real}, b = {b.imag, -b.real};
    if (b.imag == 0) return over_real(a, b.real);
    T ratio = b.imag / b.real;
    return over_real(Complex<T>{a.real + a.imag * ratio, a.imag - a.real * ratio}, b.real + b.imag * ratio);
}
