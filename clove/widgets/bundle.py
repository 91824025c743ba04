"""Joins the front end's modules into the single module that a widget must be sent as.

Doing this here means that installing Clove needs no Node and no build step. The price is that the
modules keep to two forms: `import { a, b } from "./file.js";` and `export` before a declaration.
"""

import re
from functools import cache
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
_JSDOC = re.compile(r"/\*\*.*?\*/", re.DOTALL)
# Indents, and lines that are blank or only a comment. Each widget and saved page carries a copy.
_SPARE = re.compile(r"^ *(?://.*)?\n|^ +", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """The module `js/<entry>`, preceded by all that it imports, each in a scope of its own."""
    variables: dict[Path, str] = {}
    chunks: list[str] = []

    def link(path: Path) -> str:
        source = _JSDOC.sub("", path.read_text(encoding="utf-8"))
        return _IMPORT.sub(lambda m: f"const {m[1]} = {include(path.parent / m[2])};", source)

    def include(path: Path) -> str:
        path = path.resolve()
        if path not in variables:
            source = link(path)
            exports = ", ".join(name for _, name in _EXPORT.findall(source))
            body = _EXPORT.sub(r"\1", source)
            variables[path] = variable = f"module{len(variables)}"
            chunks.append(f"const {variable} = (() => {{\n{body}\nreturn {{ {exports} }};\n}})();")
        return variables[path]

    main = link(_HERE / "js" / entry)
    return _SPARE.sub("", "\n".join([*chunks, main]))


@cache
def stylesheet() -> str:
    """Every file in `css/`, in the order of their names."""
    paths = sorted((_HERE / "css").glob("*.css"))
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
