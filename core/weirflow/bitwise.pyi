from weirflow_ops.math.bitwise import bitwise_and as bitwise_and
from weirflow_ops.math.bitwise import bitwise_or as bitwise_or
from weirflow_ops.math.bitwise import bitwise_xor as bitwise_xor
from weirflow_ops.math.bitwise import invert as invert
from weirflow_ops.math.bitwise import left_shift as left_shift
from weirflow_ops.math.bitwise import right_shift as right_shift
