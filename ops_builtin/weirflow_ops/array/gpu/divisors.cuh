// Division by a multiplication and a shift: see `divisor` in words.py.

#ifndef WF_DIVISORS
#define WF_DIVISORS

struct Divisor {
    int64_t value, multiplier, shift;
    Divisor() = default;
    WF_DEVICE Divisor(int64_t value, int64_t multiplier, int64_t shift)
        : value(value), multiplier(multiplier), shift(shift) {}
    WF_DEVICE Divisor(Ints<3> given) : Divisor(given[0], given[1], given[2]) {}

    // `n` is not negative. If it has 32 bits, which is faster, the divisor must fit them too.
    template <typename I>
    WF_DEVICE I quotient(I n) const {
        if constexpr (sizeof(I) == 4)
            return (__umulhi(n, (uint32_t)(multiplier >> 32) + 1) + (uint32_t)n) >> shift;
        else return (__umul64hi((uint64_t)n, (uint64_t)multiplier) + (uint64_t)n) >> shift;
    }

    // Takes the last coordinate off a flat index.
    template <typename I>
    WF_DEVICE I peel(I &index) const {
        const I whole = index;
        index = quotient(whole);
        return whole - index * (I)value;
    }
};

template <int N>
WF_DEVICE Divisor divisor_at(const Ints<N> &numbers, int first) {
    return {numbers[first], numbers[first + 1], numbers[first + 2]};
}

#endif
