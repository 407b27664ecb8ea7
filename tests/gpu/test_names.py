"""Each name of CuPy's that weirflow uses exists in the installed one, and takes our arguments."""

import ast
import functools
import importlib
import inspect
import re
from pathlib import Path

import pytest

import weirflow
import weirflow_ops

cupy = pytest.importorskip("cupy")
simulated = importlib.import_module("simulated_cupy")


def dotted(node):
    """The names from `cupy` on, if this is such an attribute: `self.cupy.cuda.alloc` is one."""
    names = []
    while isinstance(node, ast.Attribute):
        names, node = [node.attr, *names], node.value
    names = [getattr(node, "id", ""), *names]
    root = next((index for index, name in enumerate(names) if name in ("cupy", "cupyx")), None)
    return () if root is None else tuple(names[root:])


@functools.cache
def uses():
    found = []
    for package in (weirflow, weirflow_ops):
        for path in sorted(Path(package.__file__).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(text)) if "cupy" in (text := path.read_text()) else ():
                call = node if isinstance(node, ast.Call) else None
                if len(names := dotted(call.func if call else node)) > 1:
                    found.append((f"{path.name}:{node.lineno}", names, call))
    return found


# These cannot be imported without NVIDIA's large libraries. Their files have the signatures.
BINDINGS = {
    ("cupy", "cuda", "cublas"): "cupy_backends/cuda/libs/cublas.*.so",
    ("cupy", "cuda", "cusolver"): "cupy_backends/cuda/libs/cusolver.*.so",
    ("cupyx", "cusolver"): "cupyx/_cusolver.*.so",
}


@functools.cache
def signatures_in(pattern):
    (path,) = Path(cupy.__file__).parent.parent.glob(pattern)
    return dict(re.findall(r"\0(\w+)\(([\w ,=]*)\)", path.read_bytes().decode("latin-1")))


def described(pattern, name):
    def function():
        """It stands for the real one."""

    names = re.findall(r"(\w+)(?:=\w+)?(?:,|$)", signatures_in(pattern)[name])
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    function.__signature__ = inspect.Signature([inspect.Parameter(each, kind) for each in names])
    return function


def real(names):
    if names in BINDINGS:
        return signatures_in(BINDINGS[names])
    if names[:-1] in BINDINGS:
        return described(BINDINGS[names[:-1]], names[-1])
    found = importlib.import_module(names[0])
    for count, name in enumerate(names[1:], 2):
        has_it = hasattr(found, name)
        found = getattr(found, name) if has_it else importlib.import_module(".".join(names[:count]))
    return found


def signature_of(function):
    """Cython's classes give theirs only in the first line of the docstring, if at all."""
    try:
        found = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    return None if list(found.parameters)[-2:] == ["args", "kwargs"] else found


def test_each_call_in_the_source_fits_the_real_function():
    checked = 0
    for place, names, call in uses():
        target = real(names)
        is_plain = call and not any(isinstance(x, ast.Starred) for x in call.args)
        if is_plain and (signature := signature_of(target)):
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            try:
                signature.bind(*call.args, **keywords)
            except TypeError as error:
                pytest.fail(f"{place}: {'.'.join(names)}: {error}")
            checked += 1
    assert checked >= 8


def simulated_members():
    for module in simulated.MODULES.values():
        for name, value in vars(module).items():
            if name[0] != "_" and not inspect.ismodule(value):
                yield (*module.__name__.split("."), name), value
                members = vars(value) if inspect.isclass(value) or name == "nvrtc" else {}
                for method, code in members.items():
                    if method[0] != "_" and method not in SIMULATORS_OWN:
                        yield (*module.__name__.split("."), name, method), code


SIMULATORS_OWN = ("enqueue", "refuse_capture", "drain")


def test_the_simulated_cupy_offers_nothing_that_the_real_one_lacks():
    """So the methods that the other tests call on it exist too, with parameters of these names."""
    checked = 0
    for names, ours in simulated_members():
        theirs = signature_of(real(names))
        is_written_out = inspect.isfunction(ours) and signature_of(ours) and "nvrtc" not in names
        if theirs and is_written_out:
            own, known = list(inspect.signature(ours).parameters), list(theirs.parameters)
            if not any(p.kind is p.VAR_POSITIONAL for p in theirs.parameters.values()):
                assert own == known[: len(own)] or set(own) <= set(known), ".".join(names)
            checked += 1
    assert checked >= 10
