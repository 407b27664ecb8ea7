"""How the host treats installed op packages, sound and broken."""

import pytest

from op_packages import python, register

MANIFEST = """
from weirflow.extend import Manifest, hookimpl
@hookimpl
def weirflow_manifest():
    return Manifest({})
"""
DOUBLE = """
from weirflow.extend import op
double = op("Double(x: float32) -> y: float32")(lambda node: node.inputs[0].dims)
double.kernel(lambda x: 2 * x)
"""
PRELUDE = """
import sys, warnings, weirflow as wf
from weirflow.extend import ops
warnings.simplefilter("always")
def attempt(action):
    try:
        print("result", action())
    except Exception as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def site(tmp_path):
    class Site:
        def install(
            self, name, module=DOUBLE, offers="ops={__name__ + '.body': ['Double']}", init=None
        ):
            (tmp_path / name).mkdir()
            (tmp_path / name / "__init__.py").write_text(init or MANIFEST.format(offers))
            (tmp_path / name / "body.py").write_text(module)
            register(tmp_path, name)

        def run(self, program, **environment):
            return python(tmp_path, "-c", PRELUDE + program, **environment)

    return Site()


def test_ops_load_on_first_use(site):
    site.install("one_pack")
    printed = site.run(
        "wf.constant(1.0) + 1; print('Double' in dir(ops), 'one_pack.body' in sys.modules)\n"
        "print(float(ops.Double(2.0)), 'importlib.metadata' in sys.modules)"
    )
    assert printed.split() == ["True", "False", "4.0", "False"]


def test_a_thread_waits_for_an_op_that_another_is_still_defining(site):
    pause = "import __main__, time; __main__.is_defined.set(); time.sleep(0.2)\ndouble.kernel"
    site.install("one_pack", DOUBLE.replace("double.kernel", pause))
    program = """
import threading
is_defined = threading.Event()
threading.Thread(target=lambda: ops.Double).start()
is_defined.wait()
print(float(ops.Double(2.0)))
"""
    assert site.run(program) == "4.0\n"


def test_a_package_may_define_its_ops_as_it_is_imported(site):
    init = "from one_pack import body" + MANIFEST.format("ops={'one_pack.body': ['Double']}")
    site.install("one_pack", init=init)
    for first in ("import one_pack", "wf.constant(1.0) + 1"):
        assert site.run(f"{first}\nprint(float(ops.Double(2.0)))") == "4.0\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"init": "import no_such_library"}, "no_such_library"),
        ({"init": "raise SystemExit('gave up')"}, "gave up"),
        ({"init": "pass"}, "needs a @hookimpl weirflow_manifest"),
        (
            {"init": MANIFEST.format("").replace("def weirflow_manifest", "def weirflow_list")},
            "weirflow_list",
        ),
        ({"offers": "api_version=99"}, "Upgrade weirflow"),
        ({"offers": "ops={'bad_pack.body': 'Double'}"}, "must list op names"),
        ({"module": DOUBLE + "1 / 0"}, "ZeroDivisionError"),
        (
            {"module": "1 / 0", "offers": "extensions={'bad_pack.body': ['AddV2']}"},
            "ZeroDivisionError",
        ),
    ],
)
def test_a_broken_package_gives_one_warning_and_the_rest_works(site, fault, cause):
    site.install("bad_pack", **fault)
    site.install(
        "good_pack", DOUBLE.replace("Double", "Twice"), "ops={'good_pack.body': ['Twice']}"
    )
    printed = site.run(
        "for _ in range(2): attempt(lambda: ops.Double(1.0))\nprint(float(ops.Twice(2.0) + 1))"
    )
    (warning,) = [line for line in printed.splitlines() if "RuntimeWarning" in line]
    assert "bad-pack" in warning and cause in warning
    assert printed.count("AttributeError") == 2 and printed.endswith("5.0\n")


def test_a_name_claimed_twice_is_an_error_that_names_both(site):
    site.install("one_pack")
    site.install("two_pack")
    program = "attempt(lambda: float(ops.Double(1.0)))\nprint(int(wf.constant(1) + 1))"
    error, rest = site.run(program).splitlines()
    assert "ConflictError" in error and "one-pack" in error and "two-pack" in error and rest == "2"
    assert site.run(program, WEIRFLOW_DISABLE_PACKAGES="Two_Pack") == "result 2.0\n2\n"
    assert "no op Double" in site.run(program, WEIRFLOW_DISABLE_PACKAGES="all")


def test_a_script_may_redefine_its_own_op_but_no_other(site):
    printed = site.run(
        f"{DOUBLE}\nops.Double(1.0)\n{DOUBLE.replace('2 *', '3 *')}\n"
        "print(float(ops.Double(1.0)))\n"
        "attempt(lambda: op('MatMul(x: float32) -> y: float32')(lambda node: None))"
    )
    assert printed.startswith("3.0\nConflictError Both weirflow (weirflow_ops.")


def test_a_package_can_add_a_gradient_and_a_kernel(site):
    site.install(
        "one_pack",
        DOUBLE.replace("x: float32) -> y: float32", "x: T) -> y: T").replace(
            "kernel(lambda", "kernel(when=lambda attrs: attrs['T'].is_floating)(lambda"
        ),
    )
    extension = (
        "from weirflow.extend import ops, int32\n"
        "ops.Double.gradient(lambda node, dy: 2 * dy)\n"
        "ops.Double.kernel(types={'T': [int32]})(lambda x: x + x)"
    )
    site.install("two_pack", extension, "extensions={'two_pack.body': ['Double']}")
    printed = site.run(
        "from one_pack.body import double\n"  # Not by name, as a built-in function uses its op.
        "x = wf.Variable(1.0)\n"
        "with wf.GradientTape() as tape: y = double(x)\n"
        "print(float(tape.gradient(y, x)), int(double(3)))"
    )
    assert printed == "2.0 6\n"


def test_a_kernel_claimed_twice_is_an_error_that_names_both(site):
    site.install("one_pack")
    extension = "from weirflow.extend import ops\nops.Double.kernel(lambda x: x + x)"
    site.install("two_pack", extension, "extensions={'two_pack.body': ['Double']}")
    assert "Both one_pack and two_pack" in site.run("attempt(lambda: ops.Double(1.0))")


@pytest.mark.parametrize(
    "result", ["1 / 0", "x[:1]", "x.astype('f8')", "(x, x)", "None", "x.fill(0)"]
)
def test_a_faulty_kernel_is_named_and_corrupts_nothing(site, result):
    site.install("one_pack", DOUBLE.replace("2 * x", f"({result}) if x[0] < 0 else 2 * x"))
    printed = site.run(
        "for run in (ops.Double, wf.function(lambda x: ops.Double(x) + 0, autograph=False)):\n"
        "    x = wf.constant([-1.0, 1.0])\n"
        "    attempt(lambda: run(x))\n"
        "    print('|', x.numpy(), run(-x).numpy(), '|')"
    )
    *errors, _ = printed.split("| [-1.  1.] [ 2. -2.] |")
    assert len(errors) == 2 and all("Double" in e and "one_pack" in e for e in errors), printed
