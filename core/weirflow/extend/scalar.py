"""What an `elementwise` function may do with its scalars, beyond Python's operators.

Python numbers take the dtype of the scalar that they meet. float16 and bfloat16 inputs arrive as
float32. Nothing branches: `select` computes both of its choices.
"""

from weirflow.codegen.elementary import cos, erf, erfc, exp, expm1, log, log1p, sigmoid, sin, tanh
from weirflow.codegen.expression import (
    Scalar,
    bitcast,
    constant,
    fma,
    maximum,
    minimum,
    require,
    select,
)
from weirflow.codegen.floats import cast, copysign
from weirflow.codegen.functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    cosh,
    floor,
    lgamma,
    nextafter,
    rint,
    sign,
    sinh,
    sqrt,
    tan,
    trunc,
    truncate_divide,
    truncate_modulo,
)

# fmt: off
__all__ = [
    "Scalar", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bitcast", "cast", "ceil",
    "constant", "copysign", "cos", "cosh", "erf", "erfc", "exp", "expm1", "floor", "fma", "lgamma",
    "log", "log1p", "maximum", "minimum", "nextafter", "require", "rint", "select", "sigmoid",
    "sign", "sin", "sinh", "sqrt", "tan", "tanh", "trunc", "truncate_divide", "truncate_modulo",
]
# fmt: on
