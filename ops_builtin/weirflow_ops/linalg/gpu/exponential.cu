// The steps of a matrix exponential between its products. `Wide` has double precision.

#include "scalars.cuh"

constexpr int32_t BROKEN = 1 << 20;  // The halvings of a matrix that is not finite.

// How often each matrix must be halved for no column's sizes to add up to more than 1.
template <typename T>
WF_DEVICE void count_halvings(int32_t *halvings, int64_t columns, const T *x, int64_t n) {
    WF_EACH(column, columns) {
        const T *first = x + column / n * n * n + column % n;
        double sum = 0;
        for (int64_t i = 0; i < n; i++) sum += magnitude(as<Complex<double>>(first[i * n]));
        int exponent = BROKEN;
        if (isfinite(sum)) frexp(sum, &exponent);
        atomicMax(halvings + column / n, exponent);
    }
}

template <typename Wide, typename T>
WF_DEVICE void halve(Wide *small, int64_t size, const T *x, const int32_t *halvings, int64_t n) {
    WF_EACH(i, size) small[i] = times_power_of_two(as<Wide>(x[i]), -halvings[i / (n * n)]);
}

// A step of Horner's rule: the identity plus `product` over k.
template <typename Wide>
WF_DEVICE void add_term(Wide *total, int64_t size, const Wide *product, int64_t k, int64_t n) {
    WF_EACH(i, size) total[i] = as<Wide>(i / n % n == i % n ? 1 : 0) + over_real(product[i], k);
}

template <typename Wide>
WF_DEVICE void take_square(Wide *total, int64_t size, const Wide *square, const int32_t *halvings,
                           int64_t done, int64_t n) {
    WF_EACH(i, size) if (done < halvings[i / (n * n)]) total[i] = square[i];
}

template <typename T, typename Wide>
WF_DEVICE void finish(T *out, int64_t size, const Wide *total, const int32_t *halvings, int64_t n) {
    WF_EACH(i, size) out[i] = halvings[i / (n * n)] == BROKEN ? as<T>(NAN) : as<T>(total[i]);
}
