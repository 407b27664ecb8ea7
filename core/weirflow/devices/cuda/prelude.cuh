// What every kernel of weirflow.extend.cuda can use. NVRTC has no standard headers.

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

// Before a kernel, and before any function that one calls.
#define WF_DEVICE __device__ __forceinline__

// Shares [0, count) among all the threads of a launch.
#define WF_EACH(i, count)                                                       \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
         i += (int64_t)gridDim.x * blockDim.x)

template <typename To, typename From>
WF_DEVICE To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
}

#undef INFINITY
#undef NAN
#define INFINITY (bit_cast<float>(0x7f800000u))
#define NAN (bit_cast<float>(0x7fc00000u))

// These two are only stored and moved. To compute, register the kernel with `widen=True`.
struct Half { uint16_t bits; };
struct BFloat16 { uint16_t bits; };

template <typename T>
struct alignas(2 * sizeof(T)) Complex {
    T real, imag;
    WF_DEVICE Complex operator-() const { return {-real, -imag}; }
    WF_DEVICE Complex operator+(Complex z) const { return {real + z.real, imag + z.imag}; }
    WF_DEVICE Complex operator-(Complex z) const { return {real - z.real, imag - z.imag}; }
    WF_DEVICE Complex operator*(Complex z) const {
        return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
    }
};

// A tuple of ints, such as a shape or its strides.
template <int N>
struct Ints {
    int64_t items[N ? N : 1];
    WF_DEVICE int64_t operator[](int index) const { return items[index]; }
};

// From `cuda.fault`. The first report stands, and is raised when the host next waits. The kernel
// goes on, so it must skip whatever the bad value would have made unsafe.
struct Fault {
    uint64_t *flag;
    uint64_t site;
    WF_DEVICE void report(int64_t first = 0, int64_t second = 0) const {
        if (atomicCAS(flag, 0ull, site) == 0) flag[1] = first, flag[2] = second;
    }
};
