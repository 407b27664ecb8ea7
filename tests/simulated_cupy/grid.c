/* Runs a launch on one thread of the host. Blocks and their threads go in falling order, which
 * no kernel should expect. Where they cooperate, each thread is a fiber. */

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MOST_THREADS = 1024, STACK = 64 << 10 };
typedef struct { unsigned x, y, z; } Triple;
typedef struct { unsigned arrived, members, round; } Barrier;

Triple threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler, fibers[MOST_THREADS];
static char *stacks, is_done[MOST_THREADS];
static Barrier whole, warps[MOST_THREADS / 32];
static struct { Barrier *barrier; unsigned round; } waits[MOST_THREADS];
static unsigned long long offered[2][MOST_THREADS];
static void (*entry)(void **);
static void **arguments;

static void open_if_full(Barrier *barrier) {
    if (barrier->arrived && barrier->arrived == barrier->members)
        barrier->arrived = 0, barrier->round++;
}

static void wait_at(Barrier *barrier) {
    waits[threadIdx.x].barrier = barrier, waits[threadIdx.x].round = barrier->round;
    barrier->arrived++;
    open_if_full(barrier);
    swapcontext(&fibers[threadIdx.x], &scheduler);
}

void block_barrier(void) { wait_at(&whole); }

void warp_exchange(unsigned long long mine, unsigned long long *all) {
    Barrier *warp = &warps[threadIdx.x / 32];
    unsigned long long *values = offered[warp->round % 2];
    values[threadIdx.x] = mine;
    wait_at(warp);
    memcpy(all, values + threadIdx.x / 32 * 32, 32 * sizeof mine);
}

/* A thread that has left keeps its place in the barriers, so one that leaves early is a hang. */
static void fiber(void) {
    entry(arguments);
    is_done[threadIdx.x] = 1;
}

static int run_block_of_fibers(void) {
    if (!stacks) stacks = malloc((size_t)MOST_THREADS * STACK);
    whole = (Barrier){0, blockDim.x, 0};
    for (unsigned t = 0; t < blockDim.x; t++) {
        if (t % 32 == 0) warps[t / 32] = (Barrier){0, blockDim.x - t < 32 ? blockDim.x - t : 32, 0};
        getcontext(&fibers[t]);
        fibers[t].uc_stack = (stack_t){.ss_sp = stacks + (size_t)t * STACK, .ss_size = STACK};
        fibers[t].uc_link = &scheduler;
        makecontext(&fibers[t], fiber, 0);
        is_done[t] = 0, waits[t].barrier = NULL;
    }
    for (unsigned left = blockDim.x; left;) {
        int has_moved = 0;
        for (unsigned t = blockDim.x; t--;) {
            while (!is_done[t] && !(waits[t].barrier && waits[t].barrier->round == waits[t].round)) {
                threadIdx.x = t, has_moved = 1;
                swapcontext(&scheduler, &fibers[t]);
                left -= is_done[t];
            }
        }
        if (!has_moved) return 1;
    }
    return 0;
}

/* Gives 1 if some threads wait at a barrier that others never reach. */
int run_grid(void (*function)(void **), void **given, const unsigned *sizes, int cooperates) {
    entry = function, arguments = given;
    gridDim = (Triple){sizes[0], sizes[1], sizes[2]}, blockDim = (Triple){sizes[3], 1, 1};
    for (blockIdx.z = gridDim.z; blockIdx.z--;)
        for (blockIdx.y = gridDim.y; blockIdx.y--;)
            for (blockIdx.x = gridDim.x; blockIdx.x--;) {
                if (cooperates && run_block_of_fibers()) return 1;
                for (threadIdx.x = cooperates ? 0 : blockDim.x; threadIdx.x--;) entry(arguments);
            }
    return 0;
}
