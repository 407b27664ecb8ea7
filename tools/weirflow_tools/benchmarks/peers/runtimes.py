"""One small vocabulary, spelled as each runtime's own users would, so that a workload is written
once. Names that all of them share, such as `tanh`, pass straight through."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

Program = Callable[..., Sequence[Any]]


def _waiting(call: Callable[[], Any], wait: Callable[[], None]) -> Callable[[], Any]:
    def call_and_wait() -> Any:
        results = call()
        wait()
        return results

    return call_and_wait


class TensorFlowLike:
    def __init__(self, module: str, is_xla: bool = False) -> None:
        self._tf = importlib.import_module(module)
        self._is_xla = is_xla

    def __getattr__(self, name: str) -> Any:
        spelled = {
            "sum": "reduce_sum",
            "mean": "reduce_mean",
            "max": "reduce_max",
            "clip": "clip_by_value",
            "log": "math.log",
            "rsqrt": "math.rsqrt",
            "inv": "linalg.inv",
            "take": "gather",
            "array": "constant",
            **{each: f"nn.{each}" for each in ("relu", "softplus", "softmax")},
        }
        found = self._tf
        for part in spelled.get(name, name).split("."):
            found = getattr(found, part)
        setattr(self, name, found)
        return found

    def prepare(
        self, program: Program, arrays: Sequence[Any], is_traced: bool
    ) -> Callable[[], Any]:
        def run(*tensors: Any) -> Sequence[Any]:
            return program(self, *tensors)

        call = (
            self._tf.function(run, autograph=False, jit_compile=self._is_xla) if is_traced else run
        )
        tensors = [self._tf.constant(array) for array in arrays]
        return lambda: call(*tensors)

    def prepare_on_gpu(
        self, program: Program, arrays: Sequence[Any], is_traced: bool
    ) -> Callable[[], Any]:
        on_gpu = functools.partial(self._tf.device, "/gpu:0")
        with on_gpu():
            call = self.prepare(program, arrays, is_traced)

        def on_gpu_call() -> Any:
            with on_gpu():
                return call()

        return _waiting(on_gpu_call, importlib.import_module("cupy").cuda.Device(0).synchronize)

    def loop(self, going: Any, step: Any, state: Any, bound: int | None = None) -> Any:
        """`bound` is for the runtimes that need one to differentiate a loop."""
        return self._tf.while_loop(
            going, step, state, maximum_iterations=bound if self._is_xla else None
        )

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        def counted(i: Any, *state: Any) -> Any:
            return i + 1, *step(i, *state)

        going = lambda i, *_: i < count  # noqa: E731
        return self._tf.while_loop(going, counted, (0, *state), maximum_iterations=count)[1:]

    def with_gradient(self, loss: Any, *sources: Any) -> list[Any]:
        with self._tf.GradientTape() as tape:
            tape.watch(sources)
            value = loss(*sources)
        return [value, *tape.gradient(value, sources)]

    def best(self, scores: Any) -> Any:
        return self._tf.argmax(scores, 1, self._tf.int32)

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return self.mean(self._tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

    def convolve(self, images: Any, filters: Any) -> Any:
        return self._tf.nn.conv2d(images, filters, 1, "SAME")

    def halve(self, images: Any) -> Any:
        return self._tf.nn.max_pool2d(images, 2, 2, "VALID")


class Jax:
    def __init__(self) -> None:
        jax = self._jax = importlib.import_module("jax")
        self.stop_gradient, self.cond, self.rsqrt = (
            jax.lax.stop_gradient,
            jax.lax.cond,
            jax.lax.rsqrt,
        )
        self.inv, self.concat = jax.numpy.linalg.inv, jax.numpy.concatenate

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._jax.numpy if hasattr(self._jax.numpy, name) else self._jax.nn, name)
        setattr(self, name, found)
        return found

    def prepare(
        self, program: Program, arrays: Sequence[Any], is_traced: bool, device: str = "cpu"
    ) -> Callable[[], Any]:
        def run(*tensors: Any) -> Sequence[Any]:
            return program(self, *tensors)

        self._jax.config.update("jax_default_device", self._jax.devices(device)[0])
        self._jax.config.update("jax_enable_x64", arrays[0].itemsize == 8)
        call, tensors = self._jax.jit(run) if is_traced else run, self._jax.device_put(list(arrays))
        return lambda: [result.block_until_ready() for result in call(*tensors)]

    def prepare_on_gpu(
        self, program: Program, arrays: Sequence[Any], is_traced: bool
    ) -> Callable[[], Any]:
        self._jax.config.update("jax_default_matmul_precision", "highest")
        return self.prepare(program, arrays, is_traced, "gpu")

    def loop(self, going: Any, step: Any, state: Any, bound: int | None = None) -> Any:
        if bound is None:
            return self._jax.lax.while_loop(lambda s: going(*s), lambda s: step(*s), state)
        return self.repeat(
            bound, lambda _, *s: self.cond(going(*s), lambda: step(*s), lambda: s), state
        )

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        return self._jax.lax.fori_loop(0, count, lambda i, s: tuple(step(i, *s)), tuple(state))

    def with_gradient(self, loss: Any, *sources: Any) -> list[Any]:
        value, gradients = self._jax.value_and_grad(loss, range(len(sources)))(*sources)
        return [value, *gradients]

    def take(self, table: Any, rows: Any) -> Any:
        return table[rows]

    def best(self, scores: Any) -> Any:
        return scores.argmax(1)

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return -self.take_along_axis(self.log_softmax(logits), labels[:, None], 1).mean()

    def convolve(self, images: Any, filters: Any) -> Any:
        layouts = "NHWC", "HWIO", "NHWC"
        return self._jax.lax.conv_general_dilated(
            images, filters, (1, 1), "SAME", None, None, layouts
        )

    def halve(self, images: Any) -> Any:
        count, height, width, channels = images.shape
        return images.reshape(count, height // 2, 2, width // 2, 2, channels).max((2, 4))


class Torch:
    """Eager, with loops in Python. Images stay channels-last in memory, which its kernels like."""

    def __init__(self) -> None:
        torch = self._torch = importlib.import_module("torch")
        self._nn = torch.nn.functional
        self.array, self.inv, self.transpose = torch.tensor, torch.linalg.inv, torch.permute
        self.softplus, self.stop_gradient = self._nn.softplus, torch.Tensor.detach
        self.split, self.concat = torch.chunk, torch.cat

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._torch, name))
        return found

    def prepare(
        self, program: Program, arrays: Sequence[Any], is_traced: bool
    ) -> Callable[[], Any]:
        tensors = [self._torch.tensor(array) for array in arrays]
        return lambda: program(self, *tensors)

    def prepare_on_gpu(
        self, program: Program, arrays: Sequence[Any], is_traced: bool
    ) -> Callable[[], Any]:
        torch = self._torch
        torch.backends.cudnn.allow_tf32 = False
        constants: dict[int, Any] = {}  # Uploaded once, as a compiled program's are.

        def upload(array: Any) -> Any:
            if id(array) not in constants:
                constants[id(array)] = array, torch.tensor(array, device="cuda")
            return constants[id(array)][1]

        self.array = upload
        tensors = [self.array(array) for array in arrays]
        return _waiting(lambda: program(self, *tensors), torch.cuda.synchronize)

    def cond(self, predicate: Any, if_true: Any, if_false: Any) -> Any:
        return if_true() if predicate else if_false()

    def loop(self, going: Any, step: Any, state: Any, bound: int | None = None) -> Any:
        while going(*state):
            state = step(*state)
        return state

    def repeat(self, count: int, step: Any, state: Any) -> Any:
        for i in range(count):
            state = step(i, *state)
        return state

    def with_gradient(self, loss: Any, *sources: Any) -> list[Any]:
        sources = tuple(source.detach().requires_grad_() for source in sources)
        value = loss(*sources)
        return [value.detach(), *self._torch.autograd.grad(value, sources)]

    def softmax(self, scores: Any) -> Any:
        return scores.softmax(-1)

    def take(self, table: Any, rows: Any) -> Any:
        return table[rows]

    def best(self, scores: Any) -> Any:
        return scores.argmax(1)

    def cross_entropy(self, logits: Any, labels: Any) -> Any:
        return self._nn.cross_entropy(logits, labels.long())

    def convolve(self, images: Any, filters: Any) -> Any:
        result = self._nn.conv2d(images.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1), padding=1)
        return result.permute(0, 2, 3, 1)

    def halve(self, images: Any) -> Any:
        return self._nn.max_pool2d(images.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)


RUNTIMES: dict[str, Callable[[], Any]] = {
    "TensorFlow": lambda: TensorFlowLike("tensorflow"),
    "XLA": lambda: TensorFlowLike("tensorflow", is_xla=True),
    "JAX": Jax,
    "PyTorch": Torch,
    "weirflow": lambda: TensorFlowLike("weirflow"),
}
