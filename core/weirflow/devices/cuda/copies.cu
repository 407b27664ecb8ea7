// The runtime's own kernels, all of which move data.

struct alignas(16) Wide { uint64_t low, high; };

template <typename Word>
WF_DEVICE void copy_words(int64_t target, int64_t source, int64_t size) {
    WF_EACH(i, size / (int64_t)sizeof(Word)) ((Word *)target)[i] = ((const Word *)source)[i];
}

// Each row of blocks takes three of `copies`: a target's address, a source's, and a size in bytes.
// A negative size means that the source is no address, but the bytes themselves.
template <int N>
WF_DEVICE void copy_many(Ints<N> copies) {
    const int64_t target = copies[3 * blockIdx.y], source = copies[3 * blockIdx.y + 1];
    const int64_t size = copies[3 * blockIdx.y + 2], bits = target | source | size;
    if (size < 0) {
        WF_EACH(i, -size) ((uint8_t *)target)[i] = (uint8_t)((uint64_t)source >> (8 * i));
    } else if (bits % 16 == 0) {
        copy_words<Wide>(target, source, size);
    } else if (bits % 4 == 0) {
        copy_words<uint32_t>(target, source, size);
    } else {
        copy_words<uint8_t>(target, source, size);
    }
}

template <typename T>
WF_DEVICE void unless_failed(T *result, const T *next, const T *last, const int64_t *flag,
                             int64_t count) {
    const T *source = *flag ? last : next;
    WF_EACH(i, count) result[i] = source[i];
}

// `numbers` counts the elements of all sources from 1, and has 0 for a zero. This source's start
// at `first`.
template <typename T, typename Number>
WF_DEVICE void pick(T *result, const Number *numbers, int64_t count, const T *source,
                    int64_t first, int64_t source_count) {
    WF_EACH(i, count) {
        const int64_t index = numbers[i] - first;
        if (0 <= index && index < source_count) result[i] = source[index];
        else if (!numbers[i]) result[i] = T{};
    }
}
