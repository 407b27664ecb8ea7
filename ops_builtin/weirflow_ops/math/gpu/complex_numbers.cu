// The element-wise ops on complex numbers, each a function object of its name.

#include "../../array/gpu/arithmetic.cuh"
#include "broadcasting.cuh"
#include "complex_functions.cuh"

#define OP(name, parameters, ...) \
    struct name { template <typename T> WF_DEVICE auto operator() parameters const { return __VA_ARGS__; } };
#define UNARY(name, ...) OP(name, (Complex<T> x), __VA_ARGS__)
#define BINARY(name, ...) OP(name, (Complex<T> x, Complex<T> y), __VA_ARGS__)

OP(FromParts, (T real, T imag), Complex<T>{real, imag})
UNARY(Real, x.real)
UNARY(Imag, x.imag)
UNARY(Angle, atan2(x.imag, x.real))
UNARY(ComplexAbs, modulus(x))
UNARY(Conj, conjugate(x))
UNARY(IsNonzero, !is_zero(x))

template <typename Part>
struct ToComplex {
    template <typename T> WF_DEVICE Complex<Part> operator()(T x) const { return {(Part)x, 0}; }
    template <typename T>
    WF_DEVICE Complex<Part> operator()(Complex<T> z) const { return {(Part)z.real, (Part)z.imag}; }
};

using AddV2 = Add;
using RealDiv = Div;
UNARY(OnesLike, Complex<T>{1, 0})
UNARY(Neg, -x)
UNARY(Square, x * x)
UNARY(Sign, complex_sign(x))
UNARY(Reciprocal, reciprocal(x))
using Inv = Reciprocal;
BINARY(SquaredDifference, (x - y) * conjugate(x - y))
BINARY(Equal, x.real == y.real && x.imag == y.imag)
BINARY(NotEqual, !Equal{}(x, y))
OP(SelectV2, (bool condition, T x, T y), condition ? x : y)

UNARY(Exp, complex_exp(x))
UNARY(Expm1, complex_expm1(x))
UNARY(Log, complex_log(x))
UNARY(Log1p, complex_log(one_plus(x)))
UNARY(Sqrt, complex_sqrt(x))
UNARY(Rsqrt, reciprocal(complex_sqrt(x)))
BINARY(Pow, complex_power(x, y))
UNARY(Sigmoid, reciprocal(one_plus(complex_exp(-x))))
BINARY(SigmoidGrad, y * x * one_plus(-x))
BINARY(TanhGrad, y * one_plus(-(x * x)))

BINARY(DivNoNan, is_zero(y) ? Complex<T>{} : Div{}(x, y))
BINARY(MulNoNan, is_zero(y) ? Complex<T>{} : x * y)
BINARY(Xdivy, is_zero(x) ? x : Div{}(x, y))
BINARY(Xlogy, is_zero(x) ? x : x * complex_log(y))
BINARY(Xlog1py, is_zero(x) ? x : x * complex_log(one_plus(y)))

UNARY(Sinh, complex_sinh(x))
UNARY(Cosh, complex_cosh(x))
UNARY(Tanh, complex_tanh(x))
UNARY(Sin, over_i(complex_sinh(times_i(x))))
UNARY(Cos, complex_cosh(times_i(x)))
UNARY(Tan, over_i(complex_tanh(times_i(x))))
UNARY(Asin, complex_asin(x))
UNARY(Acos, complex_acos(x))
UNARY(Atan, over_i(complex_atanh(times_i(x))))
UNARY(Asinh, over_i(complex_asin(times_i(x))))
UNARY(Acosh, complex_acosh(x))
UNARY(Atanh, complex_atanh(x))
