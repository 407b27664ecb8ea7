from weirflow.strings import *
from weirflow_ops.strings.v1 import length as length
from weirflow_ops.strings.v1 import reduce_join as reduce_join
from weirflow_ops.strings.v1 import substr as substr
from weirflow_ops.strings.v1 import to_hash_bucket as to_hash_bucket
from weirflow_ops.strings.v1 import to_number as to_number
