"""Element-wise expressions as LLVM IR. `codegen.expression` specifies each primitive."""

from __future__ import annotations

from collections.abc import Sequence

from weirflow.codegen.expression import Scalar, argument, walk
from weirflow.codegen.llvm.text import Function, Vector, element_type, literal, suffix, vector_type
from weirflow.ir.dtypes import SIGNED, DType, bool_, float32

_ALWAYS_INLINE_BYTES = 32


class Evaluation:
    """Computes scalars for `count` elements at once. `violations` gathers failed requirements."""

    def __init__(self, function: Function, count: int, values: dict[Scalar, Vector]) -> None:
        self._f, self._count, self._values = function, count, values
        self.violations: list[str] = []

    def __call__(self, output: Scalar) -> Vector:
        values, pending = self._values, [output]
        while pending:
            node = pending[-1]
            needed = node.operands[::2] if node.kind == "rare" else node.operands
            if node in values:
                pending.pop()
            elif missing := [x for x in needed if x not in values]:
                pending += reversed(missing)
            else:
                values[node] = self._compute(node, *[values[x] for x in needed])
        return values[output]

    def _splat(self, value: float, dtype: DType) -> Vector:
        return literal([value] * self._count, dtype)

    def _binary(self, opcode: str, a: Vector, b: Vector) -> Vector:
        return a.named(self._f.let(f"{opcode} {a}, {b.name}"))

    def _compare(self, kind: str, a: Vector, b: Vector) -> Vector:
        if a.dtype.is_floating:
            test = f"fcmp {'une' if kind == 'ne' else 'o' + kind}"
        elif kind in ("eq", "ne"):
            test = f"icmp {kind}"
        else:
            test = f"icmp {'s' if a.dtype in SIGNED else 'u'}{kind}"
        return Vector(self._f.let(f"{test} {a}, {b.name}"), bool_, self._count)

    def _compute(self, node: Scalar, *operands: Vector) -> Vector:
        f, kind, dtype, count = self._f, node.kind, node.dtype, self._count
        if kind == "constant":
            return self._splat(node.detail, dtype)
        a, b = operands[0], operands[-1]
        match kind:
            case "add" | "sub" | "mul" | "div" if dtype.is_floating:
                return self._binary(f"f{kind}", a, b)
            case "add" | "sub" | "mul" | "and" | "or" | "xor":
                return self._binary(kind, a, b)
            case "div" | "rem":
                return self._divide(kind, a, b)
            case "neg" if dtype.is_floating:
                return a.named(f.let(f"fneg {a}"))
            case "neg":
                return self._binary("sub", self._splat(0, dtype), a)
            case "not":
                return self._binary("xor", a, self._splat(1 if dtype is bool_ else -1, dtype))
            case "abs" if dtype.is_integer:
                zero = self._splat(0, dtype)
                return f.select(self._compare("lt", a, zero), self._binary("sub", zero, a), a)
            case "abs" | "sqrt" | "fma" | "floor" | "ceil" | "trunc" | "rint":
                name = "fabs" if kind == "abs" else kind
                return f.call(f"llvm.{name}.{suffix(dtype, count)}", dtype, count, *operands)
            case "min" | "max":
                chosen = f.select(self._compare("lt" if kind == "min" else "gt", a, b), a, b)
                return (
                    f.select(self._compare("ne", a, a), a, chosen) if dtype.is_floating else chosen
                )
            case "eq" | "ne" | "lt" | "le":
                return self._compare(kind, a, b)
            case "shl" | "shr":
                opcode = "shl" if kind == "shl" else "ashr" if dtype in SIGNED else "lshr"
                return self._binary(
                    opcode, a, self._binary("and", b, self._splat(8 * dtype.size - 1, dtype))
                )
            case "select":
                return f.select(*operands)
            case "rare":
                return self._rare(a, node.operands[1], b)
            case "cast":
                return self._cast(a, dtype)
            case "bitcast":
                return f.convert("bitcast", a, dtype)
            case "require":
                self.violations.append(f.any(self._binary("xor", a, self._splat(1, bool_))))
                return b
            case "libm":
                return self._libm(node.detail + "f" * (dtype is float32), operands)
            case "call":
                return f.call(self._defined(node), dtype, count, *operands)
        raise NotImplementedError(f"The primitive {kind} has no form in LLVM.")

    def _divide(self, kind: str, a: Vector, b: Vector) -> Vector:
        f, zero, one = self._f, self._splat(0, a.dtype), self._splat(1, a.dtype)
        by_zero = self._compare("eq", b, zero)
        if a.dtype not in SIGNED:
            return f.select(by_zero, zero, self._binary(f"u{kind}", a, f.select(by_zero, one, b)))
        negates = self._compare("eq", b, self._splat(-1, a.dtype))
        result = self._binary(f"s{kind}", a, f.select(self._binary("or", by_zero, negates), one, b))
        if kind == "rem":
            return result
        return f.select(by_zero, zero, f.select(negates, self._binary("sub", zero, a), result))

    def _cast(self, x: Vector, dtype: DType) -> Vector:
        f, source = self._f, x.dtype
        sign = "s" if source in SIGNED else "u"
        if dtype is bool_:
            return self._compare("ne", x, self._splat(0, source))
        if element_type(source) == element_type(dtype):
            return Vector(x.name, dtype, x.count)
        if source.is_floating and dtype.is_floating:
            return f.convert("fptrunc" if dtype is float32 else "fpext", x, dtype)
        if source.is_floating:
            name = f"llvm.fpto{'s' if dtype in SIGNED else 'u'}i.sat"
            types = f"{suffix(dtype, x.count)}.{suffix(source, x.count)}"
            return f.call(f"{name}.{types}", dtype, x.count, x)
        if dtype.is_floating:
            return f.convert(f"{sign}itofp", x, dtype)
        is_narrower = source is not bool_ and dtype.size < source.size
        return f.convert("trunc" if is_narrower else "sext" if sign == "s" else "zext", x, dtype)

    def _rare(self, condition: Vector, dear: Scalar, usual: Vector) -> Vector:
        f, inner = self._f, Evaluation(self._f, self._count, dict(self._values))
        if any(node.kind == "require" for node in walk([dear])):
            return f.select(condition, self(dear), usual)
        result = f.local(usual.type)
        f.do(f"store {usual}, ptr {result}")
        with f.rarely(f.any(condition)):
            f.do(f"store {f.select(condition, inner(dear), usual)}, ptr {result}")
        return usual.named(f.let(f"load {usual.type}, ptr {result}"))

    def _libm(self, name: str, operands: Sequence[Vector]) -> Vector:
        """One call for each element. `nobuiltin` keeps LLVM from rounding it in its own way."""
        f, dtype = self._f, operands[0].dtype
        result = Vector("poison", dtype, self._count)
        for lane in range(self._count):
            arguments = [f.pick(x, [lane]) for x in operands]
            value = f.call(name, dtype, 1, *arguments, flags="nobuiltin nounwind memory(none)")
            if self._count == 1:
                return value
            result = result.named(f.let(f"insertelement {result}, {value}, i32 {lane}"))
        return result

    def _defined(self, call: Scalar) -> str:
        """The name of a library function's definition for these operands."""
        dtype, count, module = call.operands[0].dtype, self._count, self._f.module
        name = f"weirflow.{call.detail.name}.{dtype.name}.{count}"
        if name not in module.parts:
            formal = [argument(index, dtype) for index in range(len(call.operands))]
            values = {x: Vector(f"%a{index}", dtype, count) for index, x in enumerate(formal)}
            hint = "alwaysinline" if count * dtype.size <= _ALWAYS_INLINE_BYTES else ""
            parameters = ", ".join(map(str, values.values()))
            head = f"define internal {vector_type(call.dtype, count)} @{name}({parameters}) {hint}"
            body = Function(module, name, head)
            body.do(f"ret {Evaluation(body, count, values)(call.detail.body(*formal))}")
            body.close()
        return name
