import re

import weirflow as wf
from op_packages import ROOT, compile_module, python


def test_the_code_in_the_guide_runs(tmp_path):
    blocks = re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs/writing-ops.md").read_text())
    (source,) = [code for language, code in blocks if language == "c"]
    (tmp_path / "kernels.c").write_text(source)
    compile_module(tmp_path / "kernels.c", tmp_path / "_native", wf.get_include())
    programs = [code for language, code in blocks if language == "python"]
    (tmp_path / "guide.py").write_text("\n".join(programs))
    assert python(tmp_path, "guide.py").count("passed   gradient") == 3
