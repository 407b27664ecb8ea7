"""The page, in Chromium. Each test adds a script to it that acts as a user and reports."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import weirflow as wf

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1400,1000",
]
DRIVER = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const labels = () => all("#scene text").map((text) => text.textContent);
const press = (words) => all("button").find((b) => b.textContent.startsWith(words)).click();
const clickLabel = (words) => {
  const { x, y, height } = all("#scene text").find((text) => text.textContent.includes(words))
    .getBoundingClientRect();
  document.elementFromPoint(x + 3, y + height / 2)
    .dispatchEvent(new MouseEvent("click", { bubbles: true }));
};
const find = (words) => {
  const box = document.querySelector("input");
  box.value = words;
  box.dispatchEvent(new Event("input"));
  box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
};
const panel = () => document.querySelector("aside").innerText;
const report = {};
try { STEPS } catch (error) { report.error = error.stack; }
document.body.replaceChildren(Object.assign(document.createElement("pre"), {
  textContent: JSON.stringify(report),
}));
</script>"""


@pytest.fixture
def browse(tmp_path, monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # Chromium hangs under a sanitizer.
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not on PATH")

    def run(page, steps):
        path = tmp_path / "page.html"
        path.write_text(page.html + DRIVER.replace("STEPS", steps), encoding="utf-8")
        flags = [*FLAGS, f"--user-data-dir={tmp_path / 'browser'}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # It does not start as root otherwise.
        command = [browser, *flags, "--dump-dom", path.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        report = json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout, re.S)[1]))
        assert "error" not in report, report["error"]
        return report

    return run


def views_of(page):
    return json.loads(re.search('application/json">(.*?)</script>', page.html)[1])["views"]


@wf.function
def looping(x):
    for _ in wf.range(3):
        x = wf.tanh(x, name="squash") * 2 + 1
        if wf.reduce_sum(x) > 3:
            x = wf.sqrt(x, name="root")
    with wf.control_dependencies([wf.debugging.Assert(x[0] > 0, [x])]), wf.device("/cpu:0"):
        return wf.identity(x, name="last")


def test_a_user_folds_searches_and_switches_views(browse):
    x = wf.ones([5])
    with wf.profile() as profile:
        looping(x)
    report = browse(
        wf.show(looping, x, profile=profile),
        """
        report.profiled = labels();
        press("As written");
        press("Fit");
        report.open = labels();
        report.controlEdges = all(".edge.order").length;
        clickLabel("While");
        report.folded = labels();
        find("ROOT sqrt");
        report.found = labels();
        report.panel = panel();
        press("Fold all");
        report.allFolded = labels();
        press("Unfold all");
        report.allOpen = labels();
        """,
    )
    assert "squash" not in report["allFolded"] and report["allOpen"] == report["open"]
    assert "_Fused" in " ".join(report["profiled"])
    assert any(label.endswith(", 3 calls") for label in report["profiled"])
    assert {"squash", "root", "float32[5]", "/CPU:0", "▾ if true"} < set(report["open"])
    assert report["controlEdges"] == 1
    assert "squash" not in report["folded"] and "last" in report["folded"]
    assert "root" in report["found"]
    assert "1 FOUND" in report["panel"] and "test_pages.py:" in report["panel"]


def test_names_stay_text(browse):
    names = ["</script><script>window.ran=1</script>", "<img/src='x'onerror='window.ran=1'>"]
    names += ["<!--<script>", "{{scripts}}", "__proto__", "é\"'&amp;\\"]

    def awkward(x):
        for name in names:
            x = wf.identity(x, name=name)
        return x, wf.constant("</script><b>")

    awkward.__name__ = "<b>title</b>"
    page = wf.show(awkward, wf.ones([]))
    report = browse(
        page,
        """
        find("identity");
        Object.assign(report, { panel: panel(), ran: "ran" in window, tags: all("img, b").length });
        report.title = document.querySelector("h1").innerText;
        """,
    )
    assert all(name in report["panel"] for name in names)
    assert (report["ran"], report["tags"], report["title"]) == (False, 0, "<b>title</b>")
    (source,) = re.fullmatch(
        '<iframe [^>]* srcdoc="([^"<>]*)"></iframe>', page._repr_html_()
    ).groups()
    assert html.unescape(source) == page.html


def test_five_thousand_nodes_start_folded_and_can_all_be_reached(browse):
    random = np.random.default_rng(0)
    with wf.Graph().as_default() as graph:
        values = [wf.compat.v1.placeholder(wf.float32, [3])]
        for number in range(5000):
            other = values[-min(len(values), random.integers(1, 60))]
            scope = f"layer{number // 500}/" if number < 2500 else ""
            values.append(wf.multiply(values[-1], other, name=f"{scope}step{number}"))
    report = browse(
        wf.show(graph),
        """
        report.atFirst = all("#scene g").length;
        find("step4321");
        const { x, y } = document.querySelector(".selected").getBoundingClientRect();
        report.place = [x, y];
        find("mul");
        report.panel = panel();
        """,
    )
    assert 5 < report["atFirst"] < 200 and "5,000 FOUND" in report["panel"]
    assert all(0 < position < 1000 for position in report["place"])


def test_the_page_refers_to_nothing_outside():
    page = wf.show(lambda x: x + 1, wf.TensorSpec([None]))
    assert not re.search(r"\b(src|href)=|sourceMappingURL|@import", page.html)
    assert "Chris Pettitt" in page.html


def test_a_session_graph_is_optimised_for_its_fetches():
    with wf.Graph().as_default() as graph:
        x = wf.compat.v1.placeholder(wf.float32, [2])
        weight = wf.compat.v1.get_variable("w", [2])
        y, _ = wf.exp(x, name="y") * weight, wf.sin(x)
    before, after = views_of(wf.show(graph, y))
    assert "Sin" in [item["title"] for item in before["items"]]
    assert "Sin" not in [item["title"] for item in after["items"]]
    assert "fetch" in views_of(wf.show(graph))[1]["note"]


def test_what_cannot_be_shown_is_refused():
    with wf.profile() as profile:
        pass
    with pytest.raises(ValueError, match="did not run in that profile"):
        wf.show(looping, wf.ones([2]), profile=profile)
    with pytest.raises(TypeError, match="takes a function"):
        wf.show(wf.ones([2]))
    with pytest.raises(TypeError, match="traced already"):
        wf.show(looping.get_concrete_function(wf.ones([2])), 1)
    with pytest.raises(KeyError, match="no node named"):
        wf.show(wf.Graph(), "missing:0")


def test_stretches_are_named_and_constants_that_were_fused_are_not_drawn():
    def chain(x):
        for _ in range(60):
            x = wf.cumsum(wf.tanh(x + 1), name="step")
        return x

    before, after = views_of(wf.show(chain, wf.ones([3])))
    stretches = [item["title"] for item in before["items"] if item["kind"] == "group"]
    assert stretches[0].startswith("x … ") and stretches[-1].endswith(" … step_59")
    assert "constant" not in [item["kind"] for item in after["items"]]
