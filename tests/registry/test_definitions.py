"""Signatures, the choice of kernel, and what a kernel is held to."""

import ctypes

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import op, ops
from weirflow.registry import catalog
from weirflow.registry.signature import Signature


def define(signature, kernel=None, **options):
    """An op whose outputs have its first input's shape."""
    definition = op(signature, **options)(lambda node: node.inputs[0].dims)
    if kernel:
        definition.kernel(kernel)
    return definition


def test_a_signature_says_everything_once():
    signature = Signature(
        """Mix(a: N * T, b: list[U], c: int32, *, k: int, mode: {'x', 'y'} = 'x',
               sizes: list[int] = [1, 2], out: type = int64) -> y: k * T, z: out""",
        {"T": ["float32"]},
    )
    attrs = {"N": 2, "T": wf.float32, "U": (wf.bool, wf.string), "k": 1, "out": wf.int64}
    assert set(signature.inferred) == {"N", "T", "U"}
    assert [signature.attrs[name].default for name in ("mode", "sizes", "out")] == [
        "x",
        (1, 2),
        wf.int64,
    ]
    assert signature.input_dtypes(attrs) == [wf.float32, wf.float32, wf.bool, wf.string, wf.int32]
    assert signature.output_dtypes(attrs) == [wf.float32, wf.int64]
    assert signature.group("abcde", attrs) == [["a", "b"], ["c", "d"], "e"]
    assert signature.positions(["b"], attrs) == [2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "Broken(x: T",
        "Untyped(x) -> y: T",
        "Undeclared(x: T) -> y: U",
        "Kind(x: T, *, k: number) -> y: T",
        "Default(x: T, *, k: int = 'one') -> y: T",
        "Choice(x: T, *, k: {'a'} = 'b') -> y: T",
        "Twice(x: T, x: T) -> y: T",
        "Unstarred(x: T, k: int = 1) -> y: T",
    ],
)
def test_a_faulty_signature_is_quoted(text):
    with pytest.raises(ValueError, match=text.partition("(")[0]):
        Signature(text, {})


def test_an_unknown_op_points_to_packages():
    with pytest.raises(AttributeError, match="An op package can add it"):
        wf.raw_ops.NoSuchThing  # noqa: B018


def test_a_built_in_op_cannot_be_replaced():
    with pytest.raises(catalog.ConflictError, match="Rename yours"):
        define("MatMul(x: T) -> y: T")


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {"k": 1}, r"takes the inputs \(x\)"),
        ((1.0,), {}, "`k` is required"),
        ((1.0,), {"k": 1.5}, "`k` is wrong"),
        ((1.0,), {"k": 2**70}, "64 bits"),
        ((1.0,), {"k": 1, "j": 1}, "no attribute `j`"),
        ((np.int32(1),), {"k": 1}, "cannot be int32, only float32"),
    ],
)
def test_a_faulty_call_is_refused_at_its_line(arguments, keywords, message):
    scale = define(
        "Scaled(x: T, *, k: int) -> y: T", lambda x, *, k: x * k, types={"T": [wf.float32]}
    )
    assert scale(2.0, k=1) == 2
    with pytest.raises(wf.errors.InvalidArgumentError, match=f"test_definitions.py.*{message}"):
        scale(*arguments, **keywords)


def test_the_kernel_is_chosen_by_dtype_and_the_composite_serves_the_rest(executor):
    twice = define("Twice(x: T) -> y: T")
    with pytest.raises(wf.errors.UnimplementedError, match=r"no kernel.*T=int32"):
        twice(1)
    twice.composite(lambda node: ops.AddV2(node.inputs[0], node.inputs[0]))
    twice.kernel(types={"T": [wf.float32]})(lambda x: x * 2 + 0.5)
    for call in (twice, wf.function(lambda x: twice(x))):
        assert (call(wf.constant(3)), call(wf.constant(3.0))) == (6, 6.5)


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (lambda x: x[1:], wf.errors.InternalError, r"shape \[1\] .* said \[2\]"),
        (lambda x: x.astype(np.int32), wf.errors.InternalError, "int32 as output 0"),
        (lambda x: (x, x), wf.errors.InternalError, "2 outputs"),
        (lambda x: None, wf.errors.InternalError, "NoneType"),
        (lambda x: x[5], wf.errors.InvalidArgumentError, "IndexError"),
        (lambda x: x.fill(0), wf.errors.InvalidArgumentError, "read-only"),
        (lambda x: {}[0], wf.errors.UnknownError, "KeyError"),
    ],
)
def test_a_kernel_that_misbehaves_is_named(executor, kernel, error, message):
    faulty = define("Faulty(x: T) -> y: T", kernel)
    for call in (faulty, wf.function(lambda x: faulty(x))):
        with pytest.raises(error, match=f"Faulty.*{message}"):
            call(wf.ones([2]))


def test_a_native_kernel_that_sizes_no_output_is_named(executor):
    function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)

    class Kernel(ctypes.Structure):
        _fields_ = (
            ("size", ctypes.c_size_t),
            ("version", ctypes.c_int32),
            ("prepare", function),
            ("run", function),
        )

    does_nothing, name = function(lambda context: 0), ctypes.c_char_p(b"weirflow.kernel")
    kernel = Kernel(ctypes.sizeof(Kernel), 1, does_nothing, does_nothing)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    idle = define("Idle(x: T) -> y: T", lambda x: x)
    idle.native(new_capsule(ctypes.addressof(kernel), name, None))
    for call in (idle, wf.function(lambda x: idle(x))):
        with pytest.raises(wf.errors.InternalError, match=r"Idle.*set no output 0"):
            call(wf.ones([2]))


def test_an_error_in_a_gradient_names_the_op():
    faulty = define("Slippery(x: T) -> y: T", lambda x: x)
    faulty.gradient(lambda node, dy: {}["slope"])
    with pytest.raises(KeyError, match="gradient of Slippery"):
        wf.grad(faulty)(wf.constant(1.0))
