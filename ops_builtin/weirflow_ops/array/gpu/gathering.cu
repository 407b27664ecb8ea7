#include "words.cuh"
#include "coordinates.cuh"

// The table is [batches, outer, limit, words], the indices are [batches, picks], and the output is
// [batches, outer, picks, words].
template <typename Index>
WF_DEVICE void gather(int64_t to, int64_t from, int64_t count, int64_t width, Divisor words,
                      const Index *indices, Divisor picks, Divisor outer, Ints<1> limit,
                      Fault fault) {
    move_words(count, width, [&](int64_t i) {
        int64_t slab = i;
        const int64_t word = words.peel(slab), pick = picks.peel(slab);
        const Index *index = indices + outer.quotient(slab) * picks.value + pick;
        const int64_t slice = slice_at(index, limit, fault);
        const int64_t source = from + ((slab * limit[0] + slice) * words.value + word) * width;
        return Move{to + i * width, slice < 0 ? 0 : source};
    });
}

template <typename Index, int DEPTH, typename... Faults>
WF_DEVICE void gather_nd(int64_t to, int64_t from, int64_t count, int64_t width, Divisor words,
                         const Index *indices, Ints<DEPTH> dims, Faults... faults) {
    move_words(count, width, [&](int64_t i) {
        int64_t pick = i;
        const int64_t word = words.peel(pick);
        const int64_t slice = slice_at(indices + pick * DEPTH, dims, faults...);
        return Move{to + i * width, slice < 0 ? 0 : from + (slice * words.value + word) * width};
    });
}

// The batch and sequence axes each come as a stride in words, and a size.
template <typename Index>
WF_DEVICE void reverse_sequence(int64_t to, int64_t from, int64_t count, int64_t width,
                                const Index *lengths, Divisor batch_stride, Divisor batches,
                                Divisor step_stride, Divisor steps, Fault fault) {
    move_words(count, width, [&](int64_t i) {
        int64_t before_batch = batch_stride.quotient(i), before_step = step_stride.quotient(i);
        const int64_t step = steps.peel(before_step);
        int64_t length = lengths[batches.peel(before_batch)];
        if (length < 0 || length > steps.value) fault.report(length, steps.value), length = 0;
        const int64_t moved = step < length ? length - 1 - 2 * step : 0;
        return Move{to + i * width, from + (i + moved * step_stride.value) * width};
    });
}
