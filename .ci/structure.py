"""Checks two rules of docs/architecture.md: no imports in a circle, and no type name used twice.

An import counts as one from the file that defines the name, whichever module passes it on.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

SOURCE = Path(__file__).parent.parent / "src"


def read_modules() -> dict[Module, str]:
    """Each module's code, without its comments and unit tests."""
    modules = {}
    for path in SOURCE.rglob("*.rs"):
        if path.is_relative_to(SOURCE / "bin"):
            continue
        parts = path.relative_to(SOURCE).with_suffix("").parts
        module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
        code = path.read_text().split("#[cfg(test)]\nmod tests {")[0]
        modules[module] = re.sub(r"//.*", "", code)
    return modules


def flatten(tree: str) -> Iterator[Module]:
    """The paths in a `use` tree such as `a::{b, c::d}`."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    for token in re.findall(r"[\w*]+|[{},]", tree) + [","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                yield tuple(prefixes[-1] + path)
            path = []
            if token == "}":
                prefixes.pop()
        else:
            path.append(token)


def imports(module: Module, code: str, keyword: str) -> Iterator[Module]:
    """The absolute paths that follow `keyword`. Those of other crates resolve to nothing."""
    for tree in re.findall(rf"(?m)^{keyword} ([^;]*);", code):
        for path in flatten(tree):
            absolute = module
            for part in path:
                if part == "crate":
                    absolute = ()
                elif part == "super":
                    absolute = absolute[:-1]
                elif part != "self":
                    absolute += (part,)
            yield absolute


def home(path: Module, modules: dict[Module, str]) -> Module | None:
    """The module that defines the item at `path`."""
    if path in modules:
        return path
    parent = path[:-1]
    if parent not in modules:
        return None
    for passed_on in imports(parent, modules[parent], r"pub\S* use"):
        if passed_on[-1] == path[-1] and passed_on != path:
            return home(passed_on, modules)
    return parent


def find_circle(graph: dict[Module, set[Module]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter({key: used - {key} for key, used in graph.items()}).prepare()
    except graphlib.CycleError as error:
        yield "circle of imports: " + " <- ".join("::".join(part) for part in error.args[1])


def problems() -> Iterator[str]:
    modules = read_modules()
    files: dict[Module, set[Module]] = defaultdict(set)
    folders: dict[Module, set[Module]] = defaultdict(set)
    definitions: dict[str, list[str]] = defaultdict(list)
    for module, code in modules.items():
        for path in imports(module, code, "use"):
            if (used := home(path, modules)) is not None:
                files[module].add(used)
                folders[module[:1]].add(used[:1])
        # An indented `type` belongs to a trait.
        for name in re.findall(
            r"(?m)(?:\b(?:struct|enum|trait)|^(?:pub\S* )?type) ([A-Z]\w*)", code
        ):
            definitions[name].append("::".join(module))
    yield from find_circle(files)
    yield from find_circle(folders)
    for name, places in definitions.items():
        if len(places) > 1:
            yield f"{name} is defined in {' and '.join(places)}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
