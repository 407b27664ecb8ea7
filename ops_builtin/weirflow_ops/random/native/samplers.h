/* Gamma, Poisson and binomial samplers, for the CPU and the GPU. They need philox.h.
 *
 * A draw takes as many random numbers as it needs, so each element has blocks of its own. Each
 * `draw_` gives a negative number for parameters that it refuses.
 */

#define LARGE_MEAN 10 /* From here on, counts are drawn by rejection. */

typedef struct {
    seed_t seed;
    uint64_t block;
} source;

/* Two independent numbers in (0, 1). */
typedef struct { double u, v; } pair;

WF_DEVICE pair next_pair(source *s) {
    uint32_t words[4];
    philox(s->seed, s->block, words);
    s->block = spare_block(s->block, 1);
    pair next = {unit_double(join(words) | 1 << 11), unit_double(join(words + 2) | 1 << 11)};
    return next;
}

/* Marsaglia and Tsang (2000). Below 1, a draw for alpha + 1 is scaled down. */
WF_DEVICE double draw_gamma(source *s, const double *parameters) {
    const double alpha = parameters[0];
    if (!(alpha > 0 && alpha < INFINITY)) return alpha;
    const double d = (alpha < 1 ? alpha + 1 : alpha) - 1.0 / 3, c = 1 / (3 * sqrt(d));
    for (;;) {
        const pair polar = next_pair(s), levels = next_pair(s);
        const double x = sqrt(-2 * log(polar.u)) * cos(TWO_PI * polar.v), root = 1 + c * x;
        const double v = root * root * root, square = x * x;
        if (v > 0 && (levels.u < 1 - 0.0331 * square * square ||
                      log(levels.u) < square / 2 + d * (1 - v + log(v))))
            return alpha < 1 ? d * v * pow(levels.v, 1 / alpha) : d * v;
    }
}

/* By Stirling's series, for which a small k is first raised. lgamma writes to a global. */
WF_DEVICE double log_factorial(double k) {
    double extra = 1;
    while (k < 16) extra *= ++k;
    const double t = 1 / (k * k), series = (1.0 / 12 - t * (1.0 / 360 - t / 1260)) / k;
    return (k + 0.5) * log(k) - k + log(TWO_PI) / 2 + series - log(extra);
}

/* The count at a random level, where P(k) = P(k - 1) * (first - slope * (k - 1)) / k. */
WF_DEVICE double invert(source *s, double chance_of_zero, double first, double slope) {
    for (;;) {
        double level = next_pair(s).u, chance = chance_of_zero;
        for (double k = 0; chance > 0; chance *= (first - slope * k) / (k + 1), k++)
            if ((level -= chance) <= 0) return k;
    }
}

/* Hormann's transformed rejection (1993), here and for the binomial. */
WF_DEVICE double draw_poisson(source *s, const double *parameters) {
    const double mean = parameters[0];
    if (!(mean >= 0 && mean < 0x1p62)) return -1;
    if (mean < LARGE_MEAN) return invert(s, exp(-mean), mean, 0);
    const double b = 0.931 + 2.53 * sqrt(mean), a = 0.02483 * b - 0.059;
    for (;;) {
        const pair r = next_pair(s);
        const double u = r.u - 0.5, edge = 0.5 - fabs(u);
        const double k = floor((2 * a / edge + b) * u + mean + 0.43);
        if (k < 0) continue;
        if (edge >= 0.07 && r.v <= 0.9277 - 3.6224 / (b - 2)) return k;
        const double height = r.v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
        if (log(height) <= k * log(mean) - mean - log_factorial(k)) return k;
    }
}

/* For p up to a half. */
WF_DEVICE double count_successes(source *s, double n, double p) {
    const double q = 1 - p;
    if (n * p < LARGE_MEAN) return invert(s, exp(n * log1p(-p)), n * (p / q), p / q);
    const double spread = sqrt(n * p * q), mode = floor((n + 1) * p);
    const double b = 1.15 + 2.53 * spread, a = 0.0248 * b + 0.01 * p - 0.0873;
    for (;;) {
        const pair r = next_pair(s);
        const double u = r.u - 0.5, edge = 0.5 - fabs(u);
        const double k = floor((2 * a / edge + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && r.v <= 0.92 - 4.2 / b) return k;
        const double height = r.v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b);
        const double ways = log_factorial(mode) + log_factorial(n - mode) - log_factorial(k) -
                            log_factorial(n - k);
        if (log(height) <= ways + (k - mode) * log(p / q)) return k;
    }
}

WF_DEVICE double draw_binomial(source *s, const double *parameters) {
    const double n = parameters[0], p = parameters[1];
    if (!(n >= 0 && n < 0x1p63 && n == floor(n) && p >= 0 && p <= 1)) return -1;
    const double rarer = count_successes(s, n, p > 0.5 ? 1 - p : p);
    return p > 0.5 ? n - rarer : rarer;
}
