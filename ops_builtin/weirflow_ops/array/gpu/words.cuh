// Moving elements without knowing their dtype: see words.py. An address is an int64_t.

#include "divisors.cuh"

struct alignas(16) Wide { uint64_t low, high; };

// Calls `use` with a zero that has so many bytes, so that one kernel serves every width.
template <typename Use>
WF_DEVICE void with_word(int64_t width, Use use) {
    if (width == 16) use(Wide{});
    else if (width == 4) use(uint32_t{});
    else if (width == 8) use(uint64_t{});
    else if (width == 2) use(uint16_t{});
    else use(uint8_t{});
}

// Sixteen bytes' worth of the element at this address.
WF_DEVICE Wide repeated(int64_t address, int64_t width) {
    if (width == 16) return *(const Wide *)address;
    const uint64_t half = width == 8   ? *(const uint64_t *)address
                          : width == 4 ? *(const uint32_t *)address * 0x0000000100000001ull
                          : width == 2 ? *(const uint16_t *)address * 0x0001000100010001ull
                                       : *(const uint8_t *)address * 0x0101010101010101ull;
    return {half, half};
}

// Two addresses. A `to` of 0 moves nothing, and a `from` of 0 stands for the filler.
struct Move { int64_t to, from; };

constexpr int AT_ONCE = 4;  // A thread has so many loads in flight before it stores.

// Makes `route(i)` for each i below `count`. Where `teams` of blocks have different routes, block
// b belongs to team `b % teams`.
template <typename Route>
WF_DEVICE void move_words(int64_t count, int64_t width, Route route, Wide filler = {},
                          unsigned teams = 1) {
    const int64_t span = AT_ONCE * blockDim.x;
    for (int64_t first = blockIdx.x / teams * span + threadIdx.x; first < count;
         first += gridDim.x / teams * span) {
        Move moves[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++) {
            const int64_t i = first + k * blockDim.x;
            moves[k] = i < count ? route(i) : Move{0, 0};
        }
        with_word(width, [&](auto word) {
            using Word = decltype(word);
            memcpy(&word, &filler, sizeof word);
            Word held[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++)
                held[k] = moves[k].from ? *(const Word *)moves[k].from : word;
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++)
                if (moves[k].to) *(Word *)moves[k].to = held[k];
        });
    }
}
