"""Which sources and models the names on a command line stand for."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from alir.core.errors import ProjectError
from alir.project.definition import Project
from alir.project.validation import nearest

Graph = Mapping[str, Collection[str]]


class Selection(Struct, frozen=True):
    named: frozenset[str]
    """What the selectors stand for, less what is excluded. `--full-refresh` applies to these alone."""
    run: frozenset[str]
    """What a run covers. A bare name adds what it reads and what reads that; a pattern or tag adds what it reads."""


def select(project: Project, parents: Graph, selectors: Collection[str], exclude: Collection[str] = ()) -> Selection:
    """`parents` gives the sources and models that each model reads. No selector means everything."""
    tags = {name: settings.tags for name, settings in project.tables.items()}
    children: dict[str, list[str]] = {}
    for name, read in parents.items():
        for parent in read:
            children.setdefault(parent, []).append(name)

    def expand(selector: str) -> set[str]:
        core = _core(selector, tags)
        found = _matches(core, tags)
        if core == selector:
            return found
        above = _reach(parents, found) if selector.startswith("+" + core) else found
        return above | (_reach(children, found) if selector.endswith(core + "+") else found)

    named, run = (set(), set()) if selectors else (set(tags), set(tags))
    for selector in selectors:
        found = expand(selector)
        named |= found
        if selector in tags:
            found = _reach(children, _reach(parents, found))
        elif _core(selector, tags) == selector:
            found = _reach(parents, found)
        run |= found
    kept = set(tags).difference(*map(expand, exclude))
    if exclude and not named & kept:
        raise ProjectError("--exclude leaves out everything that was selected. Exclude less.")
    return Selection(frozenset(named & kept), frozenset(run & kept))


def needs_graph(project: Project, selectors: Iterable[str]) -> bool:
    """Whether `Selection.named` depends on what the models read."""
    tables = project.tables
    return any(_core(selector, tables) != selector for selector in selectors)


def _core(selector: str, known: Collection[str]) -> str:
    """Without the plus signs, unless they are part of a name."""
    bare = selector.removeprefix("+").removesuffix("+")
    return next((s for s in (selector, selector.removeprefix("+"), selector.removesuffix("+")) if s in known), bare)


def _matches(selector: str, tags: Mapping[str, Collection[str]]) -> set[str]:
    if selector in tags:
        return {selector}
    if selector.startswith("tag:"):
        tag = selector.removeprefix("tag:")
        if found := {name for name, own in tags.items() if any(t == tag or fnmatchcase(t, tag) for t in own)}:
            return found
        known = {one for own in tags.values() for one in own}
        raise ProjectError(f'no source or model has the tag "{tag}". {nearest(tag, known)}')
    if not set("*?[") & set(selector):
        raise ProjectError(f'there is no source or model named "{selector}". {nearest(selector, tags)}')
    if found := {name for name in tags if fnmatchcase(name, selector)}:
        return found
    raise ProjectError(f'no source or model matches "{selector}". {nearest(selector.strip("*"), tags)}')


def _reach(graph: Graph, start: Iterable[str]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = set(graph.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
