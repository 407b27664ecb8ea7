// The methods of _series.py, in double precision. Each op is a function object of its name.

#include "broadcasting.cuh"
#include "digamma.cuh"

constexpr int MOST_TERMS = 100000;  // Beyond these, a result is NaN.
constexpr double EPSILON = 0x1p-53, PI = 3.141592653589793;

struct Zeta {
    WF_DEVICE double operator()(double s, double q) const {
        if (s == 1) return INFINITY;
        if (!(s > 1) || !(q > -MOST_TERMS) || (q <= 0 && fmod(s, 1.0) != 0)) return NAN;
        if (q <= 0 && q == floor(q)) return fmod(s, 2.0) == 0 ? INFINITY : NAN;
        if (isinf(q)) return 0;
        const int count = (int)fmax(0.0, ceil(20 - q)) + 10;
        const double far = q + count;
        double total = 0, factor = s * pow(far, -s - 1) / 2;
        for (int k = 0; k < count; k++) total += pow(q + k, -s);
        total += pow(far, 1 - s) / (s - 1) + pow(far, -s) / 2;
#pragma unroll
        for (int k = 1; k <= BERNOULLI_NUMBERS; k++) {
            total += bernoulli(k) * factor;
            factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * far * far);
        }
        return total;
    }
};

struct Polygamma {
    WF_DEVICE double operator()(double n, double x) const {
        if (!(n >= 0) || fmod(n, 1.0) != 0) return NAN;
        if (n > 0) return (fmod(n, 2.0) ? 1 : -1) * tgamma(n + 1) * Zeta{}(n + 1, x);
        if (x > 0) return positive_digamma(x);
        return x == floor(x) ? NAN : positive_digamma(1 - x) - PI / tan(PI * (x - floor(x)));
    }
};

// A value and its derivative.
struct Dual {
    double value, slope;
    WF_DEVICE Dual(double value, double slope = 0) : value(value), slope(slope) {}
};
WF_DEVICE Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
WF_DEVICE Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
WF_DEVICE Dual operator*(Dual a, Dual b) { return {a.value * b.value, a.slope * b.value + a.value * b.slope}; }
WF_DEVICE Dual operator/(Dual a, Dual b) {
    const double quotient = a.value / b.value;
    return {quotient, (a.slope - quotient * b.slope) / b.value};
}

// x^a exp(-x) / gamma(a).
WF_DEVICE double gamma_front(double a, double x) { return exp(a * log(x) - x - lgamma(a)); }
WF_DEVICE Dual gamma_front(Dual a, double x) {
    const double value = gamma_front(a.value, x);
    return {value, value * (log(x) - positive_digamma(a.value)) * a.slope};
}

template <typename Number> WF_DEVICE Number nonzero(Number x) { return Dual(x).value == 0 ? 1e-300 : x; }

// first + a(1) / (b(1) + a(2) / (b(2) + ...)), by Lentz's method.
template <typename Number, typename A, typename B>
WF_DEVICE Number continued_fraction(Number first, A a, B b) {
    Number value = first, upper = first, lower = 0;
    for (double k = 1; k <= MOST_TERMS; k++) {
        lower = 1 / nonzero(b(k) + a(k) * lower), upper = nonzero(b(k) + a(k) / upper);
        value = value * (upper * lower);
        const Dual change = upper * lower, whole = value;
        if (isnan(whole.value)) break;
        if (fabs(change.value - 1) <= 4 * EPSILON && fabs(change.slope) <= 1e-15 * fabs(whole.slope / whole.value))
            return value;
    }
    return value * NAN;
}

// P(a, x), or Q(a, x) if `is_upper`.
template <typename Number>
WF_DEVICE Number incomplete_gamma(Number a, double x, bool is_upper) {
    const double shape = Dual(a).value;
    if (x == 0 && shape >= 0) return is_upper;
    if (!(shape > 0 && x > 0)) return a * NAN;
    if (isinf(x)) return !is_upper;
    const Number front = gamma_front(a, x);
    if (Dual(front).value == 0) return (x > shape) != is_upper;
    if (x > shape + 1) {
        const Number upper = front / continued_fraction(x + 1 - a, [&](double k) { return k * (a - k); },
                                                        [&](double k) { return x + 2 * k + 1 - a; });
        return is_upper ? upper : 1 - upper;
    }
    Number term = 1 / a, total = term;
    for (int k = 1; k < MOST_TERMS; k++) {
        term = term * x / (a + k), total = total + term;
        if (Dual(term).value <= EPSILON * Dual(total).value) return is_upper ? 1 - front * total : front * total;
    }
    return a * NAN;
}

struct Igamma {
    WF_DEVICE double operator()(double a, double x) const { return incomplete_gamma(a, x, false); }
};

struct Igammac {
    WF_DEVICE double operator()(double a, double x) const { return incomplete_gamma(a, x, true); }
};

struct IgammaGradA {
    WF_DEVICE double operator()(double a, double x) const { return incomplete_gamma(Dual(a, 1), x, false).slope; }
};

struct Betainc {
    WF_DEVICE double operator()(double first, double second, double at) const {
        if (!(first > 0 && second > 0 && 0 <= at && at <= 1)) return NAN;
        if (at == 0 || at == 1) return at;
        const double log_beta = lgamma(first) + lgamma(second) - lgamma(first + second);
        const double front = exp(first * log(at) + second * log1p(-at) - log_beta);
        const bool is_mirrored = at > (first + 1) / (first + second + 2);
        const double a = is_mirrored ? second : first, b = is_mirrored ? first : second;
        const double x = is_mirrored ? 1 - at : at;
        const auto numerator = [&](double n) {
            const double m = floor(n / 2);
            return (n > 2 * m ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + n - 1) * (a + n));
        };
        const double value = front / a / continued_fraction(1.0, numerator, [](double) { return 1.0; });
        return is_mirrored ? 1 - value : value;
    }
};

// The loops are unrolled, so that each divides by a constant as it is compiled.
template <int ORDER>
struct ScaledBessel {
    WF_DEVICE double operator()(double x) const {
        const double size = fabs(x);
        double term = ORDER && size < 25 ? size / 2 : 1, total = term;
        if (size < 25) {
#pragma unroll
            for (int k = 1; k < 60; k++) {
                total += term *= size * size * (0.25 / (k * (k + ORDER)));
                if (term <= EPSILON * total) break;
            }
            total *= exp(-size);
        } else {
            const double inverse = 1 / size;
#pragma unroll
            for (int k = 1; k < 25; k++)
                total += term *= inverse * (((2 * k - 1) * (2 * k - 1) - 4 * ORDER) / (8.0 * k));
            total /= sqrt(2 * PI * size);
        }
        return ORDER ? copysign(total, x) : total;
    }
};

using BesselI0e = ScaledBessel<0>;
using BesselI1e = ScaledBessel<1>;
