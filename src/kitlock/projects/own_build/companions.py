"""The sources that do not include TensorFlow, but need its C++ ABI because they share types with those that do."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from kitlock.knowledge.system_headers import provider_of
from kitlock.projects.op.tree import Tree
from kitlock.projects.support.macros import device_macros
from kitlock.sources.includes import IncludeGraph, SourceCache

#: The types whose layout differs between libstdc++'s two ABIs, according to its manual.
_TYPE_WITH_TWO_ABIS = re.compile(r"\b(?:w?string|basic_string|[io]?stringstream)\b(?!\.h)|\blist\s*<")


def find_companions(tree: Tree, cache: SourceCache, linked_together: Sequence[Sequence[Path]] = ()) -> list[Path]:
    """Return the sources that are joined to one that uses TensorFlow by files which mention such types.

    Two sources are joined by a header that both include, or by being among the same `linked_together`.
    """
    graph = IncludeGraph(cache, device_macros(on_gpu=True), [], tree.folder_with)
    for_tensorflow = set()
    for_another_framework = set()
    for source in tree.sources:
        names = [include.name for include in graph.reach([source]).external]
        if any(name.startswith("tensorflow/") and provider_of(name) == "tensorflow" for name in names):
            for_tensorflow.add(source)
        elif any(provider_of(name) == "framework" for name in names):
            for_another_framework.add(source)

    joined = set(for_tensorflow)
    for sources in linked_together:
        if not for_tensorflow.isdisjoint(sources):
            joined.update(source for source in sources if _mentions_such_types(cache, source))
    joined = _with_joined(joined, graph, tree)
    # A project that also builds for PyTorch compiles their common sources once with each ABI, on purpose.
    return [] if not joined.isdisjoint(for_another_framework) else sorted(joined - for_tensorflow)


def _with_joined(sources: set[Path], graph: IncludeGraph, tree: Tree) -> set[Path]:
    """Return the sources, and all that headers with such types join to them, directly or not."""
    # A folder may have thousands of headers that no source includes.
    files = list(graph.reach(tree.sources).files)
    while True:
        shared = [file for file in graph.reach(sources).files if _mentions_such_types(graph.cache, file)]
        added = graph.includers(shared, files).intersection(tree.sources) - sources
        if not added:
            return sources
        sources = sources | added


def _mentions_such_types(cache: SourceCache, file: Path) -> bool:
    return _TYPE_WITH_TWO_ABIS.search(cache[file].text) is not None
