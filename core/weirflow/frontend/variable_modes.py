"""The values of a variable's `synchronization` and `aggregation`.

They concern copies of a variable on several replicas. Here a variable has one copy.
"""

import enum


class VariableSynchronization(enum.Enum):
    """When the copies of a variable are made to agree."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How updates to the copies of a variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3
