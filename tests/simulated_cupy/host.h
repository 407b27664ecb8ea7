// Lets the host's C++ compiler take CUDA source, with no header, as NVRTC does.

struct Triple { unsigned x, y, z; };
extern "C" {
extern Triple threadIdx, blockIdx, blockDim, gridDim;
void block_barrier(void);
void warp_exchange(unsigned long long mine, unsigned long long *all);
void *memcpy(void *, const void *, __SIZE_TYPE__);

#define REAL_1(name) double name(double); float name##f(float);
#define REAL_2(name) double name(double, double); float name##f(float, float);
#define EACH_1(F) F(sqrt) F(cbrt) F(floor) F(ceil) F(trunc) F(rint) F(round) F(fabs) F(exp) \
    F(exp2) F(expm1) F(log) F(log2) F(log1p) F(sin) F(cos) F(tan) F(asin) F(acos) F(atan) F(sinh) \
    F(cosh) F(tanh) F(asinh) F(acosh) F(atanh) F(erf) F(erfc) F(lgamma) F(tgamma)
#define EACH_2(F) F(pow) F(atan2) F(fmod) F(nextafter) F(hypot) F(copysign) F(fmin) F(fmax)
EACH_1(REAL_1) EACH_2(REAL_2)
double frexp(double, int *), ldexp(double, int);
double fma(double, double, double);
float fmaf(float, float, float);
}

#define FLOAT_1(name) static inline float name(float x) { return name##f(x); }
#define FLOAT_2(name) static inline float name(float x, float y) { return name##f(x, y); }
EACH_1(FLOAT_1) EACH_2(FLOAT_2)
static inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
template <typename T> static bool isnan(T x) { return __builtin_isnan(x); }
template <typename T> static bool isinf(T x) { return __builtin_isinf(x); }
template <typename T> static bool isfinite(T x) { return __builtin_isfinite(x); }
template <typename T> static bool signbit(T x) { return __builtin_signbit(x); }
template <typename T> static T min(T a, T b) { return a < b || b != b ? a : b; }
template <typename T> static T max(T a, T b) { return a > b || b != b ? a : b; }

// The standard normal quantile, by bisection in the lower tail.
static inline double normcdfinv(double level) {
    if (level > 0.5) return -normcdfinv(1 - level);
    double x = -40;
    for (double step = 32; step > 1e-17; step /= 2)
        if (erfc(-(x + step) / sqrt(2.0)) / 2 <= level) x += step;
    return x;
}

#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __shared__ static
#define __syncthreads block_barrier

static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
static inline int __popc(unsigned bits) { return bits ? 1 + __popc(bits & (bits - 1)) : 0; }

template <typename T> static T atomicAdd(T *at, T value) { T old = *at; *at += value; return old; }
template <typename T> static T atomicMin(T *at, T x) { T old = *at; *at = min(old, x); return old; }
template <typename T> static T atomicMax(T *at, T x) { T old = *at; *at = max(old, x); return old; }
template <typename T> static T atomicExch(T *at, T x) { T old = *at; *at = x; return old; }
template <typename T> static T atomicCAS(T *at, T expected, T value) {
    T old = *at;
    if (old == expected) *at = value;
    return old;
}

template <typename T> static T from_lane(T value, unsigned lane) {
    unsigned long long mine = 0, all[32];
    memcpy(&mine, &value, sizeof value);
    warp_exchange(mine, all);
    if (lane < 32) memcpy(&value, &all[lane], sizeof value);
    return value;
}
#define LANE (threadIdx.x % 32)
template <typename T> static T __shfl_sync(unsigned, T x, int lane) { return from_lane(x, lane % 32); }
template <typename T> static T __shfl_xor_sync(unsigned, T x, int by) { return from_lane(x, LANE ^ by); }
template <typename T> static T __shfl_up_sync(unsigned, T x, int by) { return from_lane(x, LANE - by); }
template <typename T> static T __shfl_down_sync(unsigned, T x, int by) { return from_lane(x, LANE + by); }
#undef LANE
static inline unsigned __ballot_sync(unsigned, int is_set) {
    unsigned long long all[32], votes = 0;
    warp_exchange(is_set != 0, all);
    for (int lane = 0; lane < 32; lane++) votes |= all[lane] << lane;
    return votes;
}
static inline void __syncwarp() { from_lane(0, 0); }

// The entry's parameters, for the host to call it with an array of pointers to them.
template <typename... Ts> static void sizes_of(void (*)(Ts...), long long *sizes) {
    ((*sizes++ = sizeof(Ts)), ..., (*sizes = 0));
}
template <typename... Ts> struct Invocation {
    Invocation(void (*entry)(Ts...), Ts... arguments) { entry(arguments...); }
};
template <typename... Ts> static void invoke(void (*entry)(Ts...), void **arguments) {
    Invocation<Ts...>{entry, *(Ts *)*arguments++...};  // Braces evaluate from left to right.
}
