// With its sign shifted out, a NaN's bits are above infinity's, and a finite number's below.
// `found` says whether there is an infinity, and whether there is a NaN.
template <typename Bits, typename T>
WF_DEVICE void find_specials(int32_t *found, const T *x, int64_t count, Bits infinity) {
    const Bits limit = infinity << 1;
    bool has_infinity = false, has_nan = false;
    WF_EACH(i, count) {
        const Bits magnitude = bit_cast<Bits>(x[i]) << 1;
        has_infinity |= magnitude == limit, has_nan |= magnitude > limit;
    }
    if (has_infinity) atomicMax(found, 1);
    if (has_nan) atomicMax(found + 1, 1);
}

WF_DEVICE void report_specials(const int32_t *found, Fault infinity, Fault nan, Fault both) {
    if (found[0] && found[1]) both.report();
    else if (found[0]) infinity.report();
    else if (found[1]) nan.report();
}
