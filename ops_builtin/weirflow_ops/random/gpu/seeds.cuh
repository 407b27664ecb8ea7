#include "../native/philox.h"

template <typename Part>
WF_DEVICE seed_t read_seed(const Part *seed) { return {(uint64_t)seed[0], (uint64_t)seed[1]}; }

// The stream's 64-bit number at this index.
WF_DEVICE uint64_t long_word(seed_t seed, int64_t index) {
    uint32_t words[4];
    philox(seed, index / 2, words);
    return index % 2 ? join(words + 2) : join(words);
}
