constexpr int BERNOULLI_NUMBERS = 8;

// B(2k), for k from 1. In an unrolled loop it is a constant.
WF_DEVICE double bernoulli(int k) {
    const double numbers[] = {1. / 6,  -1. / 30,      1. / 42, -1. / 30,
                              5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
    return numbers[k - 1];
}

// The asymptotic series at x + 10, and the recurrence down from there.
WF_DEVICE double positive_digamma(double x) {
    const double far = x + 10, inverse_square = 1 / (far * far);
    double tail = 0, steps = 0;
#pragma unroll
    for (int k = BERNOULLI_NUMBERS; k > 0; k--) tail = (tail + bernoulli(k) / (2 * k)) * inverse_square;
    for (int k = 9; k >= 0; k--) steps += 1 / (x + k);
    return log(far) - 0.5 / far - tail - steps;
}
