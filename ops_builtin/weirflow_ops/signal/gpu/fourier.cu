// Cutting and padding what cuFFT is given. Shapes are the last three axes, with 1 for any missing.

template <typename T>
struct Padded {
    const T *data;
    Ints<3> shape;
    WF_DEVICE T at(int64_t signal, int64_t i, int64_t j, int64_t k) const {
        if (i >= shape[0] || j >= shape[1] || k >= shape[2]) return T{};
        return data[((signal * shape[0] + i) * shape[1] + j) * shape[2] + k];
    }
};

// Sets each element to `value(signal, i, j, k)`.
template <typename T, typename Value>
WF_DEVICE void fill(T *out, int64_t size, Ints<3> shape, Value value) {
    WF_EACH(item, size) {
        int64_t line = item / shape[2], plane = line / shape[1];
        out[item] = value(plane / shape[0], plane % shape[0], line % shape[1], item % shape[2]);
    }
}

template <typename T>
WF_DEVICE void fit_signal(T *out, int64_t size, Ints<3> shape, const T *x, Ints<3> given) {
    Padded<T> source{x, given};
    fill(out, size, shape, [&](int64_t n, int64_t i, int64_t j, int64_t k) { return source.at(n, i, j, k); });
}

// The bins that are their own mirror images along the last axis must be Hermitian in the others,
// or cuFFT's result is undefined. The CPU ignores the rest of them, so that is dropped here.
template <typename T>
WF_DEVICE void fit_spectrum(Complex<T> *out, int64_t size, Ints<3> shape, const Complex<T> *x,
                            Ints<3> given, int64_t length) {
    Padded<Complex<T>> source{x, given};
    fill(out, size, shape, [&](int64_t n, int64_t i, int64_t j, int64_t k) -> Complex<T> {
        Complex<T> z = source.at(n, i, j, k);
        if (k && 2 * k != length) return z;
        int64_t mirror_i = i ? shape[0] - i : 0, mirror_j = j ? shape[1] - j : 0;
        if (mirror_i == i && mirror_j == j) return {z.real, 0};
        Complex<T> mirror = source.at(n, mirror_i, mirror_j, k);
        return {z.real / 2 + mirror.real / 2, z.imag / 2 - mirror.imag / 2};
    });
}
