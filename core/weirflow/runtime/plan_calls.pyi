from typing import final
from collections.abc import Sequence

from weirflow.ir.dtypes import DType
from weirflow.runtime.kernel import Kernel
from weirflow.runtime.plan import Plan

class PlanFailure(BaseException):
    def within(self, iterations: Sequence[int]) -> BaseException: ...

@final
class PlanKernel(Kernel):
    def __init__(self, plan: Plan, output_dtypes: Sequence[DType], needs_python: bool) -> None: ...
