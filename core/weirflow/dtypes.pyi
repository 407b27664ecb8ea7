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
from weirflow_ops.math.complex_numbers import complex as complex
from weirflow_ops.math.conversion import cast as cast
from weirflow_ops.math.conversion import saturate_cast as saturate_cast

bool = _bool_
double = _double_
half = _half_
