from weirflow.debugging import *
from weirflow_ops.effects.comparisons import assert_equal_v1 as _assert_equal_
from weirflow_ops.effects.comparisons import assert_greater_equal_v1 as _assert_greater_equal_
from weirflow_ops.effects.comparisons import assert_greater_v1 as _assert_greater_
from weirflow_ops.effects.comparisons import assert_less_equal_v1 as _assert_less_equal_
from weirflow_ops.effects.comparisons import assert_less_v1 as _assert_less_
from weirflow_ops.effects.comparisons import assert_near_v1 as _assert_near_
from weirflow_ops.effects.comparisons import assert_negative_v1 as _assert_negative_
from weirflow_ops.effects.comparisons import assert_non_negative_v1 as _assert_non_negative_
from weirflow_ops.effects.comparisons import assert_non_positive_v1 as _assert_non_positive_
from weirflow_ops.effects.comparisons import assert_none_equal_v1 as _assert_none_equal_
from weirflow_ops.effects.comparisons import assert_positive_v1 as _assert_positive_
from weirflow_ops.effects.structure import assert_rank_at_least_v1 as _assert_rank_at_least_
from weirflow_ops.effects.structure import assert_rank_in_v1 as _assert_rank_in_
from weirflow_ops.effects.structure import assert_rank_v1 as _assert_rank_

assert_equal = _assert_equal_
assert_greater = _assert_greater_
assert_greater_equal = _assert_greater_equal_
assert_less = _assert_less_
assert_less_equal = _assert_less_equal_
assert_near = _assert_near_
assert_negative = _assert_negative_
assert_non_negative = _assert_non_negative_
assert_non_positive = _assert_non_positive_
assert_none_equal = _assert_none_equal_
assert_positive = _assert_positive_
assert_rank = _assert_rank_
assert_rank_at_least = _assert_rank_at_least_
assert_rank_in = _assert_rank_in_
