from weirflow import compat as compat
from weirflow import debugging as debugging
from weirflow import dtypes as dtypes
from weirflow import errors as errors
from weirflow import extend as extend
from weirflow import image as image
from weirflow import nest as nest
from weirflow import random as random
from weirflow import testing as testing
from weirflow.ir.dtypes import DType as DType
from weirflow.ir.dtypes import as_dtype as as_dtype
from weirflow.ir.dtypes import bfloat16 as bfloat16
from weirflow.ir.dtypes import bool_ as _bool_
from weirflow.ir.dtypes import complex128 as complex128
from weirflow.ir.dtypes import complex64 as complex64
from weirflow.ir.dtypes import float16 as _half_
from weirflow.ir.dtypes import float16 as float16
from weirflow.ir.dtypes import float32 as float32
from weirflow.ir.dtypes import float64 as _double_
from weirflow.ir.dtypes import float64 as float64
from weirflow.ir.dtypes import int16 as int16
from weirflow.ir.dtypes import int32 as int32
from weirflow.ir.dtypes import int64 as int64
from weirflow.ir.dtypes import int8 as int8
from weirflow.ir.dtypes import resource as resource
from weirflow.ir.dtypes import string as string
from weirflow.ir.dtypes import uint16 as uint16
from weirflow.ir.dtypes import uint32 as uint32
from weirflow.ir.dtypes import uint64 as uint64
from weirflow.ir.dtypes import uint8 as uint8
from weirflow.ir.dtypes import variant as variant
from weirflow.ir.graph import Operation as Operation
from weirflow.ir.shapes import TensorShape as TensorShape
from weirflow.ir.specs import TensorSpec as TensorSpec
from weirflow.ir.tensor import Tensor as Tensor
from weirflow_ops.effects.assertions import Assert as Assert
from weirflow_ops.effects.callbacks import numpy_function as numpy_function
from weirflow_ops.effects.comparisons import assert_equal as assert_equal
from weirflow_ops.effects.comparisons import assert_greater as assert_greater
from weirflow_ops.effects.comparisons import assert_less as assert_less
from weirflow_ops.effects.printing import print as print
from weirflow_ops.effects.structure import assert_rank as assert_rank

bool = _bool_
double = _double_
half = _half_
