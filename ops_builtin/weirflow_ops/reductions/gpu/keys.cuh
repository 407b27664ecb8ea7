// The order that sorting and searching use, and a binary search.

#include "combiners.cuh"

// An unsigned number that orders as x does, with NaN above everything and the two zeros equal.
template <typename T>
WF_DEVICE auto key_of(T x) {
    if constexpr (is_integer<T> && sizeof(T) < 8) return (uint32_t)x - (uint32_t)lowest<T>();
    else if constexpr (is_integer<T>) return (uint64_t)x - (uint64_t)lowest<T>();
    else if constexpr (sizeof(T) == 4) {
        const uint32_t bits = x == 0 ? 0u : bit_cast<uint32_t>(x);
        return x != x ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
    } else {
        const uint64_t bits = x == 0 ? 0ull : bit_cast<uint64_t>(x);
        return x != x ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
    }
}

// How many positions in [0, length) pass a test, where those that do come first.
template <typename Test>
WF_DEVICE int64_t count_leading(int64_t length, Test passes) {
    int64_t low = 0;
    for (int64_t left = length; left > 0; left >>= 1)
        if (passes(low + (left >> 1))) low += left - (left >> 1);
    return low;
}

// How many sorted keys come before `key`. Equal ones count if `with_equals`.
template <typename K>
WF_DEVICE int64_t rank_among(const K *keys, int64_t length, K key, bool with_equals) {
    return count_leading(length, [&](int64_t i) {
        return with_equals ? keys[i] <= key : keys[i] < key;
    });
}
