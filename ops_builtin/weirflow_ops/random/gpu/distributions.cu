#include "../../math/gpu/broadcasting.cuh"
#include "../../math/gpu/digamma.cuh"
#include "seeds.cuh"
#include "../native/samplers.h"

// `DRAW` is one of samplers.h. A count must be at most `most`.
template <auto DRAW, typename Y, int N, typename Part, typename... Ts>
WF_DEVICE void sample(Y *y, int64_t count, Ints<N> layout, const Part *seed, double most,
                      Fault refused, Fault overflows, const Ts *...parameters) {
    WF_EACH(i, count) {
        source blocks = {read_seed(seed), (uint64_t)i};
        const auto draw = [&](auto... given) {
            const double values[] = {(double)given...};
            return DRAW(&blocks, values);
        };
        const double value = call_at(i, layout, draw, parameters...);
        if (value < 0) refused.report();
        if (value > most) overflows.report();
        y[i] = value < 0 || value > most ? 0 : (Y)value;
    }
}

// Of the standard normal distribution, cut to [low, high]: as `_quantile` in distributions.py.
WF_DEVICE double quantile(double level, double low, double high) {
    const double sign = low + high > 0 ? -1 : 1, upper = sign < 0 ? -low : high;
    const double lower = sign < 0 ? -high : low, part = sign < 0 ? 1 - level : level;
    if (upper < -35) {
        const double share = part + (1 - part) * exp((upper * upper - lower * lower) / 2);
        return -sign * sqrt(upper * upper - 2 * log(fmax(share, 1e-300)));
    }
    const double first = erfc(-lower / sqrt(2.0)) / 2, last = erfc(-upper / sqrt(2.0)) / 2;
    return sign * normcdfinv(fmin(fmax(first + part * (last - first), 1e-300), 1 - 0x1p-53));
}

template <typename T, int N, typename Part, typename... Ts>
WF_DEVICE void bounded_normal(T *y, int64_t count, Ints<N> layout, const Part *seed, Fault refused,
                              const Ts *...parameters) {
    WF_EACH(i, count) {
        const auto draw = [&](double mean, double stddev, double low, double high) {
            if (!(stddev > 0 && low < high && isfinite(mean))) refused.report();
            const double level = unit_double(long_word(read_seed(seed), i));
            const double x = mean + stddev * quantile(level, (low - mean) / stddev, (high - mean) / stddev);
            return x < low ? low : x > high ? high : x;
        };
        y[i] = call_at(i, layout, draw, parameters...);
    }
}

// As the CPU's kernel: a power series, but for a large alpha and far out in the tail.
struct GammaGrad {
    WF_DEVICE double operator()(double a, double x) const {
        if (x == 0) return 0;
        if (a > 1e5) return x == a ? 1 : x * log1p((x - a) / a) / (x - a);
        if (x > a + 6 * sqrt(a) + 20) return x * (log(x) - positive_digamma(a) + 1 / x) / (x - a + 1);
        double term = x / a, factor = positive_digamma(a + 1) - log(x), total = term * factor;
        for (double n = 1; term > 1e-17 * fabs(total); n++) {
            term = term * x / (a + n), factor += 1 / (a + n);
            total += term * factor;
        }
        return total;
    }
};
