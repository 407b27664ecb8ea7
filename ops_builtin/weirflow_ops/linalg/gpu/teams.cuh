// A team is the SIZE threads that work on one matrix: a thread alone, or a whole block.

#include "scalars.cuh"

template <int SIZE, typename T>
struct Team {
    static constexpr int LANES = SIZE < 32 ? SIZE : 32, WARPS = SIZE / LANES;
    static constexpr int ROOM = SIZE == 1 ? 16 : SIZE == 32 ? 256 : 32768 / sizeof(T);
    T own[SIZE == 1 ? ROOM : 1];

    WF_DEVICE int64_t item() const {
        return SIZE == 1 ? (int64_t)blockIdx.x * blockDim.x + threadIdx.x : blockIdx.x;
    }
    WF_DEVICE int rank() const { return SIZE == 1 ? 0 : threadIdx.x; }
    WF_DEVICE void meet() const {
        if constexpr (SIZE > 1) __syncthreads();
    }

    // Fast memory for so many elements. Only the largest team may need more, and gets `spare`.
    WF_DEVICE T *room(int size, T *spare) {
        if constexpr (SIZE == 1) return own;
        else {
            __shared__ T shared[ROOM];
            return SIZE == 32 || size <= ROOM ? shared : spare;
        }
    }
};

// These share their ranges among `team`. In a pair, neighbouring threads differ in `j`.
#define TEAM_EACH(i, first, end) for (int i = (first) + team.rank(); i < (end); i += SIZE)
#define TEAM_PAIRS(i, first_i, end_i, j, first_j, end_j)                            \
    for (int i = (first_i) + team.rank() / team.LANES; i < (end_i); i += team.WARPS) \
        for (int j = (first_j) + team.rank() % team.LANES; j < (end_j); j += team.LANES)
