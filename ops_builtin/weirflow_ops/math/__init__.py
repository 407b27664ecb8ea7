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
}
