"""Element-wise arithmetic, logic, casts, special functions and activations."""

OPS: dict[str, str] = {
    "activations": """Relu ReluGrad Relu6 Relu6Grad LeakyRelu LeakyReluGrad Elu EluGrad Selu
        SeluGrad Softplus SoftplusGrad Softsign SoftsignGrad""",
    "arithmetic": "AddV2 Add Sub Mul RealDiv Neg Square Abs Maximum Minimum AddN",
    "conversion": "Cast ZerosLike OnesLike",
    "division": "Div FloorDiv TruncateDiv FloorMod TruncateMod Mod Floor Ceil Rint Round Sign",
    "exponential": """Exp Expm1 Log Log1p Tanh TanhGrad Sigmoid SigmoidGrad Sqrt SqrtGrad Rsqrt
        RsqrtGrad Reciprocal ReciprocalGrad Inv InvGrad Pow""",
    "logic": """Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot
        IsNan IsInf IsFinite ApproximateEqual SelectV2 Select""",
    "bitwise": "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift PopulationCount",
    "complex_numbers": "Complex Real Imag Angle ComplexAbs Conj",
    "distances": "SquaredDifference NextAfter ClipByValue",
    "guarded": "DivNoNan MulNoNan Xdivy Xlogy Xlog1py",
    "higher": "Zeta Polygamma Igamma Igammac IgammaGradA Betainc BesselI0e BesselI1e",
    "special": "Erf Erfc Erfinv Ndtri Lgamma Digamma",
    "trigonometric": "Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Asinh Acosh Atanh",
}

GPU_KERNELS = ["gpu.complex_numbers", "gpu.higher"]
