"""`wf.show`: a graph as one web page that needs no network. `page/` has the parts."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Callable, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.polymorphic import function
from weirflow.frontend.graphs import Graph
from weirflow.frontend.session import Session
from weirflow.frontend.session_options import ConfigProto
from weirflow.inspection.outlines import Times, outline
from weirflow.ir import graph as ir
from weirflow.ir.errors import OpError
from weirflow.lowering.pipeline import may_span_devices, prepare_graph
from weirflow.lowering.settings import current_settings
from weirflow.lowering.specialise import State

if TYPE_CHECKING:
    from weirflow.inspection.profiles import Profile

_SCRIPTS = ("dagre.min.js", "model.js", "layout.js", "drawing.js", "viewer.js")
_AFTER = "After optimisation"


class Page:
    """A notebook shows it inline. Elsewhere, `save` it and open the file in a browser."""

    def __init__(self, title: str, views: list[dict[str, Any]]) -> None:
        self._title = title
        # With no `<` in it, no name can end the script element that holds the data.
        data = json.dumps({"title": title, "views": views}, separators=(",", ":"))
        parts = {
            "data": data.replace("<", "\\u003c"),
            "style": _part("style.css"),
            "licence": _part("dagre.LICENSE"),
            "scripts": "\n".join(map(_part, _SCRIPTS)),
        }
        self.html = re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], _part("index.html"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        with open(path, "w", encoding="utf-8") as file:
            file.write(self.html)

    def _repr_html_(self) -> str:
        return (
            '<iframe sandbox="allow-scripts" style="width:100%;height:640px;border:1px solid #ccc" '
            f'title="weirflow graph" srcdoc="{html.escape(self.html)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<The page of {self._title}. Write it with .save('graph.html').>"


def _part(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text(encoding="utf-8")


def show(fn: Any, /, *args: Any, profile: Profile | None = None, **kwargs: Any) -> Page:
    """A page that draws a graph, as written and after optimisation. Nothing is run.

    `fn` is a function with its arguments (or TensorSpecs), a concrete function, or a `Graph` with
    the tensors to fetch. With a `profile` in which it ran, each node shows its time.
    """
    if isinstance(fn, Graph) and not kwargs:
        return page_of("graph", fn, profile, args)
    if isinstance(fn, ConcreteFunction):
        if args or kwargs:
            raise TypeError("A concrete function is traced already, so give wf.show no arguments.")
    elif callable(fn):
        traced = fn if hasattr(fn, "get_concrete_function") else function(fn)
        fn = traced.get_concrete_function(*args, **kwargs)
    else:
        raise TypeError(
            "wf.show takes a function and its arguments, or a wf.Graph and the tensors to fetch, "
            f"not {type(fn).__name__}{' with keywords' if isinstance(fn, Graph) else ''}."
        )
    return page_of(fn.name, fn.graph, profile)


def page_of(title: str, graph: Graph, profile: Profile | None, fetches: Sequence[Any] = ()) -> Page:
    """The page of a function's graph, or of a session's with these fetches."""
    if profile is not None:
        after = _profiled(graph, profile)
    elif graph.building_function:
        after = _optimised(lambda: (graph, State()))
    elif fetches:
        fetches = [graph.as_graph_element(fetch) for fetch in fetches]
        after = _optimised(lambda: _between(graph, fetches))
    else:
        after = {"title": _AFTER, "note": "To see this, name the tensors to fetch."}
    return Page(title, [_view("As written", graph, {}), after])


def _view(title: str, graph: ir.Graph, times: Times, note: str = "") -> dict[str, Any]:
    count = sum(1 for _ in graph.walk())
    return {"title": title, "nodes": count, "items": outline(graph, times), "note": note}


def _between(graph: Graph, fetches: Sequence[Any]) -> tuple[ir.Graph, State]:
    """What a session would compile, with every placeholder fed."""
    feeds = [node.outputs[0] for node in graph.nodes if node.type == "Placeholder"]
    session = Session(graph=graph, config=ConfigProto(allow_soft_placement=True))
    return session._runner(fetches, feeds).graph, session._state


def _optimised(find: Callable[[], tuple[ir.Graph, State]]) -> dict[str, Any]:
    """A graph that cannot be compiled is still worth a look, so the error is only a note."""
    settings = current_settings()
    try:
        source, state = find()
        graph = prepare_graph(source, source.outputs, None, state, settings)
    except (OpError, TypeError, ValueError) as error:
        return {"title": _AFTER, "note": f"The graph cannot be compiled. {error}"}
    note = "Drawn as if on one device. A run optimises each device's part alone."
    note = note if may_span_devices(source) else ""
    return _view(_AFTER, graph, {}, note if settings.optimize else "The optimiser is switched off.")


def _profiled(source: Graph, profile: Profile) -> dict[str, Any]:
    """The very graph that ran. If there were several, the one that took longest."""
    if not hasattr(profile, "by_op"):
        raise TypeError(f"`profile` must come from wf.profile(), not be {profile!r}.")
    recording = profile._finished()
    times: dict[Any, dict[tuple[str, str], tuple[int, int]]] = {
        probes: {} for probes in recording.compiled if probes.source is source
    }
    if not times:
        raise ValueError(
            "This graph did not run in that profile. Give wf.show the same wf.function and the "
            "same kind of arguments, or the graph of the session."
        )
    for site in list(recording.sites.values()):
        if site.owner in times:
            times[site.owner][site.name, site.op] = site.probe.calls, site.probe.nanoseconds
    dearest = max(times, key=lambda probes: sum(time for _, time in times[probes].values()))
    note = f"It ran in {len(times)} forms; this one took longest." if len(times) > 1 else ""
    title = _AFTER
    if dearest.graph is source:
        title = "With times"
        note += " It ran on several devices, so it is drawn as written. Fused nodes show no time."
    return _view(title, dearest.graph, times[dearest], note.strip()) | {"isProfiled": True}
