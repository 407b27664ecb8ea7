"""Variables: the state that outlives a call."""

from __future__ import annotations

import copy
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.frontend.apply import BadValue
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.devices import current_device, eagerly_on
from weirflow.frontend.locks import new_lock
from weirflow.frontend.scopes import (
    init_scope,
    name_scope,
    unrecorded,
    working_in,
)
from weirflow.frontend.variable_creation import start_eagerly, start_in_graph
from weirflow.frontend.variable_modes import VariableAggregation, VariableSynchronization
from weirflow.intrinsics import variable_parts
from weirflow.ir.dtypes import DType, as_dtype
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import Dims, are_compatible, as_dims, common_dims, merge_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor
from weirflow.transforms.cotangents import IndexedSlices


def variable_of(handle: Tensor) -> Variable | None:
    """The variable whose handle this is, if it still lives."""
    if isinstance(handle, SymbolicTensor):
        if handle.op.type != "Const":
            return handle.graph._variables.get(handle)  # type: ignore[attr-defined]
        handle = handle.op.attrs["value"]
    assert isinstance(handle, EagerTensor)
    return handle._owner and handle._owner()


# Checkpoints that hold values for variables which do not exist yet.
restorations: weakref.WeakSet[Any] = weakref.WeakSet()

_adding_snapshot = new_lock()  # The threads that share a session all fetch variables.


class _AwaitedHandle:
    """The handle of a variable that was made while a checkpoint had values left. Each use first
    lets the checkpoint find the variable, which by then may be an attribute of a module."""

    def __get__(self, variable: Variable | None, owner: type | None = None) -> Any:
        if variable is None:
            return self
        handle = variable._awaited
        for restoration in list(restorations):
            restoration.look_again()
        if not restorations:
            variable._stop_waiting()
        return handle


class Variable(Operand):
    """A tensor that can be assigned. Wherever a tensor is needed, it is read.

    Its dtype is fixed. So is its shape, unless `shape` leaves some of it unknown. Assigning, adding
    and subtracting are atomic, of the whole and at indices; `x[a:b].assign` rewrites the whole. In
    a session's graph, `initializer` must be run first.
    """

    name: str
    trainable: bool
    _device = ""
    initial_value: Tensor  # Only in a session's graph.
    handle: Tensor = _AwaitedHandle()  # type: ignore[assignment]

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: Any = None,
        constraint: Any = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        if initial_value is None:
            raise ValueError("A variable needs an initial value.")
        if variable_def is not None or import_scope is not None:
            raise NotImplementedError("A variable cannot be made from a VariableDef.")
        if callable(initial_value):
            with init_scope():
                initial_value = initial_value()
        self.synchronization = VariableSynchronization(synchronization or 0)
        self.aggregation = VariableAggregation(aggregation or 0)
        if trainable is None and isinstance(initial_value, Variable):
            trainable = initial_value.trainable
        elif trainable is None:
            trainable = self.synchronization is not VariableSynchronization.ON_READ
        self.trainable, self.constraint = trainable, constraint
        self.initializer: Operation | None = None
        self._after: tuple[Operation, ...] = ()  # In a session's graph: what reads wait for.
        self._snapshot: Tensor | None = None
        self._device = current_device()
        with unrecorded():
            value = convert_to_tensor(initial_value, None if dtype is None else as_dtype(dtype))
            dims = value.dims if validate_shape else None
            if shape is not None:
                merge_dims(value.dims, dims := as_dims(shape))
            self._held = Kind(value.dtype, dims)
            graph = current().graph
            if graph is None or graph.outermost.building_function:
                start_eagerly(self, value, name or "Variable")
                if restorations:
                    self._awaited = vars(self).pop("handle")
            else:
                start_in_graph(self, value, name or "Variable")

    @classmethod
    def _of_nodes(
        cls, name: str, handle: Any, initializer: Operation | None, trainable: bool
    ) -> Variable:
        """The variable for nodes that were imported into a session's graph."""
        self = handle.graph._variables[handle] = object.__new__(cls)
        self.name, self.handle, self._held = name, handle, handle._kind.element
        self.initializer, self.trainable, self.constraint = initializer, trainable, None
        self.synchronization = VariableSynchronization.AUTO
        self.aggregation = VariableAggregation.NONE
        self._after, self._snapshot = (), None
        return self

    def _stop_waiting(self) -> None:
        if "handle" not in vars(self):
            self.handle = self._awaited

    def _with_handle(self, handle: Tensor) -> Variable:
        """This variable as a function's parameter sees it."""
        twin = copy.copy(self)
        twin.handle, twin._after, twin._snapshot = handle, (), None
        if isinstance(handle, SymbolicTensor):
            handle.graph._variables[handle] = twin  # type: ignore[attr-defined]
        return twin

    @property
    def dtype(self) -> DType:
        """That of its values."""
        return self._held.dtype

    @property
    def dims(self) -> Dims:
        """The sizes that every value of it has, with None for those that may change."""
        return self._held.dims

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        if self._device and isinstance(self.handle, EagerTensor):
            from weirflow.devices.names import merge

            return merge(self.handle.device, self._device)
        return self.handle.device  # type: ignore[attr-defined]

    @property
    def op(self) -> Operation:
        """In a session's graph: its node, or that of the update which returned it."""
        return self._after[-1] if self._after else self.handle.op  # type: ignore[attr-defined]

    @property
    def graph(self) -> Any:
        """The session's graph that it is in."""
        return self.handle.graph  # type: ignore[attr-defined]

    # Reading

    def read_value(self) -> Tensor:
        """The value that it has now. Later assignments do not change that tensor."""
        return self._in_turn(ops.ReadVariableOp, dtype=self._held.dtype)

    value = _as_tensor = read_value

    def _in_turn(self, op: Any, *inputs: Any, **attrs: Any) -> Any:
        """Call the op on the handle, after the assignment that gave this object."""
        if "/device:" in self._device and current().graph is None and not self._after:
            with eagerly_on(self._device):
                return op(self.handle, *inputs, **attrs)
        if not self._after:
            return op(self.handle, *inputs, **attrs)
        graph = current().graph or self.graph
        with graph.as_default(), graph.control_dependencies(self._after):
            return op(self.handle, *inputs, **attrs)

    def _graph_element(self) -> Tensor:
        """What a session fetches or feeds for it."""
        if not isinstance(self.handle, SymbolicTensor) or self.graph.building_function:
            return self.read_value()
        if self._snapshot is None:
            graph = self.graph
            with (
                _adding_snapshot,
                working_in(graph),
                graph.control_dependencies(None),
                graph._setting("finalized", False),
            ):
                if self._snapshot is None:
                    self._snapshot = self.read_value()
        return self._snapshot

    def numpy(self) -> Any:
        """A copy of its value as a NumPy array."""
        with unrecorded():
            return self.read_value().numpy()

    def eval(self, session: Any = None) -> Any:
        """Its value in `session`, or in the default one."""
        return self._graph_element().eval(session=session)  # type: ignore[attr-defined]

    def initialized_value(self) -> Tensor:
        """The value, for another variable's initial value. Initializers run in the order made."""
        return self.read_value()

    def is_initialized(self, name: str | None = None) -> Tensor:
        """Whether it has a value, as a tensor."""
        return ops.VarIsInitializedOp(self.handle, name=name)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """These rows of its value."""
        return ops.GatherV2(self, indices, 0, name=name)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        """`gather_nd` of its value."""
        return ops.GatherNd(self, indices, name=name)

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of its shape."""
        self._held = Kind(self.dtype, merge_dims(self.dims, as_dims(shape)))

    # Assigning. Each returns the variable, as it is after the assignment.

    def _update(self, op: Any, *inputs: Any, read_value: bool = True, **attrs: Any) -> Any:
        node = self._in_turn(op, *inputs, **attrs)
        if not read_value:
            return node
        if node is None or node.graph.building_function:
            return self  # Effects keep program order there.
        assigned = copy.copy(self)
        assigned._after, assigned._snapshot = (node,), None
        return assigned

    def _own(self, value: Any) -> Tensor:
        return convert_to_tensor(value, self.dtype)

    def assign(
        self, value: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Give it this value. Like every update, it returns the variable as it is afterwards."""
        value = self._own(value)
        if common_dims(value.dims, self.dims) != self.dims:
            if not are_compatible(value.dims, self.dims):
                raise BadValue(
                    f"assign{at(user_line())}: the variable {self.name!r} has shape {self.shape}, "
                    f"but the value has shape {value.shape}.\nFor a size that changes, make the "
                    "variable with None in its `shape`."
                )
            value = ops.EnsureShape(value, shape=self.dims)
        return self._update(ops.AssignVariableOp, value, name=name, read_value=read_value)

    def assign_add(
        self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Add to it, atomically."""
        delta = self._own(delta)
        return self._update(ops.AssignAddVariableOp, delta, name=name, read_value=read_value)

    def assign_sub(
        self, delta: Any, use_locking: Any = None, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtract from it, atomically."""
        delta = self._own(delta)
        return self._update(ops.AssignSubVariableOp, delta, name=name, read_value=read_value)

    def load(self, value: Any, session: Any = None) -> None:
        """Assign by running the initializer with this value."""
        if self.initializer is None:
            self.assign(value)
        else:
            self.initializer.run({self.initializer.inputs[1]: value}, session)  # type: ignore[attr-defined]

    def _scatter(self, how: str, indices: Any, updates: Any, name: str | None) -> Any:
        return self._update(variable_parts.scatter, how, indices, self._own(updates), name=name)

    def _scatter_rows(self, how: str, rows: Any, name: str | None) -> Any:
        if not isinstance(rows, IndexedSlices):
            raise TypeError(f"The rows to scatter must be IndexedSlices, not {rows!r}.")
        updates = self._own(rows.values)
        return self._update(variable_parts.scatter_rows, how, rows.indices, updates, name=name)

    def __getitem__(self, key: Any) -> Any:
        from weirflow.frontend.variable_slices import assignable_slice

        return assignable_slice(self, key)

    # As a Python value

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.read_value())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __int__(self) -> int:
        return int(self.read_value())

    def __float__(self) -> float:
        return float(self.read_value())

    def __complex__(self) -> complex:
        return complex(self.read_value())

    def __index__(self) -> int:
        return self.read_value().__index__()

    def __format__(self, spec: str) -> str:
        return format(self.read_value(), spec) if spec else str(self)

    def __hash__(self) -> int:
        if isinstance(self.handle, EagerTensor):
            raise TypeError(
                "A variable is unhashable, since == is element-wise. Use variable.ref()."
            )
        return id(self)

    def __copy__(self) -> Variable:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        settings = {name: getattr(self, name) for name in _SETTINGS}
        if not _can_pickle(self.constraint):
            message = f"{self.name!r} is pickled without its constraint, which cannot be pickled."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            settings["constraint"] = None
        return _restore, self._essentials(), settings

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        twin = memo[id(self)] = _restore(*self._essentials())
        vars(twin).update({name: getattr(self, name) for name in _SETTINGS})
        return twin

    def _essentials(self) -> tuple[Any, bool, str, Any]:
        return self.numpy(), self.trainable, self.name.removesuffix(":0"), self.shape

    def __repr__(self) -> str:
        text = f"<wf.Variable {self.name!r} shape={self.shape} dtype={self.dtype.name}"
        with working_in(None):
            has_value = isinstance(self.handle, EagerTensor) and ops.VarIsInitializedOp(self.handle)
            if not has_value:
                return f"{text}>"
            show = repr if self.ndim else str
            return f"{text}, numpy={show(self.numpy())}>"


_SETTINGS = ("constraint", "synchronization", "aggregation")


def _can_pickle(value: Any) -> bool:
    import pickle

    try:
        pickle.dumps(value)
    except (AttributeError, TypeError, pickle.PicklingError):
        return False
    return True


def _restore(value: Any, trainable: bool, name: str, shape: Any) -> Variable:
    with name_scope(None):
        return Variable(value, trainable, name=name, shape=shape)


def _add_scatter_methods(how: str) -> None:
    def by_rows(
        self: Variable, sparse_delta: Any, use_locking: Any = None, name: Any = None
    ) -> Any:
        """Combine `IndexedSlices` with those rows of the variable."""
        return self._scatter_rows(how, sparse_delta, name)

    def by_index(self: Variable, indices: Any, updates: Any, name: Any = None) -> Any:
        """Combine `updates` with the parts of the variable that `indices` names."""
        return self._scatter(how, indices, updates, name)

    setattr(Variable, f"scatter_{how.lower()}", by_rows)
    if how not in ("Mul", "Div"):
        setattr(Variable, f"scatter_nd_{how.lower()}", by_index)


for _how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
    _add_scatter_methods(_how)
