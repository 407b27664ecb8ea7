// The elementary functions of complex numbers, with C's branch cuts: the sign of a zero says on
// which side of a cut it lies. The inverse functions follow Kahan (1987).

template <typename T> WF_DEVICE bool is_zero(Complex<T> z) { return z.real == 0 && z.imag == 0; }
template <typename T> WF_DEVICE T modulus(Complex<T> z) { return hypot(z.real, z.imag); }
template <typename T> WF_DEVICE Complex<T> conjugate(Complex<T> z) { return {z.real, -z.imag}; }
template <typename T> WF_DEVICE Complex<T> times_i(Complex<T> z) { return {-z.imag, z.real}; }
template <typename T> WF_DEVICE Complex<T> over_i(Complex<T> z) { return {z.imag, -z.real}; }
template <typename T> WF_DEVICE Complex<T> one_plus(Complex<T> z) { return {1 + z.real, z.imag}; }
template <typename T> WF_DEVICE Complex<T> reciprocal(Complex<T> z) { return Div{}(Complex<T>{1, 0}, z); }

// Whether 1 is nothing beside it. Otherwise its square does not overflow.
template <typename T>
WF_DEVICE bool is_huge(Complex<T> z) { return fmax(fabs(z.real), fabs(z.imag)) > T(1e15); }

// factor * exp(x), also where exp(x) alone overflows.
template <typename T>
WF_DEVICE T times_exp(T factor, T x) {
    if (factor == 0) return factor;
    if (!(x > 80)) return factor * exp(x);
    const T root = exp(x / 2);
    return factor * root * root;
}

template <typename T>
WF_DEVICE Complex<T> complex_exp(Complex<T> z) {
    if (isinf(z.real) && !isfinite(z.imag)) return z.real < 0 ? Complex<T>{} : Complex<T>{z.real, NAN};
    return {times_exp(cos(z.imag), z.real), times_exp(sin(z.imag), z.real)};
}

template <typename T>
WF_DEVICE Complex<T> complex_expm1(Complex<T> z) {
    const T half = sin(z.imag / 2);
    return {expm1(z.real) * cos(z.imag) - 2 * half * half, exp(z.real) * sin(z.imag)};
}

template <typename T>
WF_DEVICE T log_modulus(Complex<T> z) {
    if (!isfinite(z.real) || !isfinite(z.imag) || is_zero(z)) return log(modulus(z));
    const T large = fmax(fabs(z.real), fabs(z.imag)), small = fmin(fabs(z.real), fabs(z.imag));
    if (T(0.5) < large && large < 2) return log1p(fma(small, small, (large - 1) * (large + 1))) / 2;
    return log(large) + log1p(small / large * (small / large)) / 2;
}

template <typename T>
WF_DEVICE Complex<T> complex_log(Complex<T> z) { return {log_modulus(z), atan2(z.imag, z.real)}; }

template <typename T>
WF_DEVICE Complex<T> complex_sqrt(Complex<T> z) {
    if (isinf(z.imag)) return {INFINITY, z.imag};
    if (is_zero(z)) return {0, z.imag};
    const bool is_tiny = fabs(z.real) + fabs(z.imag) < T(1e-30);
    const T scale = is_huge(z) ? T(0.5) : is_tiny ? T(0x1p30) : T(1);
    const Complex<T> scaled = {z.real * scale * scale, z.imag * scale * scale};
    const T large = sqrt((fabs(scaled.real) + modulus(scaled)) / 2) / scale;
    const T small = fabs(z.imag) / (2 * large);
    if (z.real < 0) return {small, copysign(large, z.imag)};
    return {large, copysign(small, z.imag)};
}

template <typename T>
WF_DEVICE Complex<T> complex_power(Complex<T> z, Complex<T> exponent) {
    if (is_zero(exponent)) return {1, 0};
    if (is_zero(z)) return exponent.real > 0 ? Complex<T>{} : Complex<T>{NAN, NAN};
    const T n = exponent.real;
    if (exponent.imag != 0 || n != trunc(n) || fabs(n) >= 100) return complex_exp(exponent * complex_log(z));
    int bits = (int)fabs(n);
    for (; bits % 2 == 0; bits /= 2) z = z * z;
    Complex<T> product = z;
    while (bits /= 2) {
        z = z * z;
        if (bits % 2) product = product * z;
    }
    return n < 0 ? reciprocal(product) : product;
}

template <typename T>
WF_DEVICE Complex<T> complex_sign(Complex<T> z) {
    if (isinf(z.real) && !isinf(z.imag)) return {copysign(T(1), z.real), 0};
    if (isinf(z.imag) && !isinf(z.real)) return {0, copysign(T(1), z.imag)};
    return is_zero(z) ? Complex<T>{} : Complex<T>{z.real / modulus(z), z.imag / modulus(z)};
}

// factor * cosh(x) and factor * sinh(x), in which a zero stays one.
template <typename T>
WF_DEVICE T times_cosh(T factor, T x) {
    if (factor == 0) return factor;
    return fabs(x) > 80 ? times_exp(factor, fabs(x) - 1) * T(1.3591409142295226) : factor * cosh(x);
}

template <typename T>
WF_DEVICE T times_sinh(T factor, T x) {
    if (x == 0 && isnan(factor)) return x;
    return factor == 0 || fabs(x) > 80 ? copysign(T(1), x) * times_cosh(factor, x) : factor * sinh(x);
}

template <typename T>
WF_DEVICE Complex<T> complex_sinh(Complex<T> z) {
    return {times_sinh(cos(z.imag), z.real), times_cosh(sin(z.imag), z.real)};
}

template <typename T>
WF_DEVICE Complex<T> complex_cosh(Complex<T> z) {
    return {times_cosh(cos(z.imag), z.real), times_sinh(sin(z.imag), z.real)};
}

template <typename T>
WF_DEVICE Complex<T> complex_tanh(Complex<T> z) {
    if (isinf(z.real) || z.imag == 0) return {tanh(z.real), copysign(T(0), z.imag)};
    if (fabs(z.real) > 20 && isfinite(z.imag))
        return {copysign(T(1), z.real), 4 * sin(z.imag) * cos(z.imag) * exp(-2 * fabs(z.real))};
    const T t = tan(z.imag), s = sinh(z.real), secant_squared = 1 + t * t;
    const T divisor = 1 + secant_squared * s * s;
    return {secant_squared * sqrt(1 + s * s) * s / divisor, t / divisor};
}

// The imaginary part of asin(z), given the roots of 1 - z and 1 + z.
template <typename T>
WF_DEVICE T arc_height(Complex<T> z, Complex<T> below, Complex<T> above) {
    if (is_huge(z)) return copysign(log_modulus(z) + T(0.6931471805599453), z.imag);
    return asinh(below.real * above.imag - below.imag * above.real);
}

template <typename T>
WF_DEVICE Complex<T> complex_asin(Complex<T> z) {
    const Complex<T> below = complex_sqrt(one_plus(-z)), above = complex_sqrt(one_plus(z));
    return {atan2(z.real, is_huge(z) ? fabs(z.imag) : (below * above).real), arc_height(z, below, above)};
}

template <typename T>
WF_DEVICE Complex<T> complex_acos(Complex<T> z) {
    const Complex<T> below = complex_sqrt(one_plus(-z)), above = complex_sqrt(one_plus(z));
    const T angle = is_huge(z) ? atan2(fabs(z.imag), z.real) : 2 * atan2(below.real, above.real);
    return {angle, -arc_height(z, below, above)};
}

template <typename T>
WF_DEVICE Complex<T> complex_acosh(Complex<T> z) {
    const Complex<T> arc = complex_acos(z);
    return {fabs(arc.imag), copysign(arc.real, z.imag)};
}

template <typename T>
WF_DEVICE Complex<T> complex_atanh(Complex<T> z) {
    const T x = fabs(z.real), y = z.imag, gap = hypot(1 - x, y);
    if (is_huge(z)) {
        const T real = isinf(gap) ? 0 : x / gap / gap;
        return {copysign(real, z.real), isnan(y) ? y : copysign(T(1.5707963267948966), y)};
    }
    const T real = gap < T(0.5) ? (log(hypot(1 + x, y)) - log(gap)) / 2 : log1p(4 * x / (gap * gap)) / 4;
    return {copysign(real, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}
