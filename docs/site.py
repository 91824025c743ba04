"""Makes the pages of the site that are not files: the front page, its stepper, the reference."""

import importlib
import inspect
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

import clove

MODULES = """clove clove.autograd clove.linalg clove.random clove.nn clove.nn.functional
    clove.nn.init clove.nn.utils clove.optim clove.binding clove.testing"""
FRAME = (
    '<iframe src="example.html" title="A stepper to try" '
    'style="width: 100%; height: 620px; border: 0"></iframe>'
)


def front_page() -> str:
    """The README, with a working stepper in place of its screenshot."""
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    readme = re.sub(r"!\[.*\]\(docs/images/stepper.png\)", FRAME, readme)
    return "---\nhide: [toc, navigation]\n---\n" + readme.replace("](docs/", "](")


def example() -> str:
    a = clove.array(2.0, requires_grad=True)
    b = clove.array(3.0, requires_grad=True)
    c = a * b
    d = c.log()
    L = d * a

    with tempfile.TemporaryDirectory() as folder:
        clove.step_backward(L).save(page := Path(folder, "example.html"))
        return page.read_text()


def signature(member: Any) -> str:
    """Without annotations, which are mostly `Any`."""
    try:
        full = inspect.signature(member)
    except (TypeError, ValueError):
        return ""
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def summary(member: Any) -> str:
    doc = inspect.getdoc(member) or ""
    if "Clove's arguments" in doc:  # the rest is the array library's own text
        return "As in NumPy, with `requires_grad` and `name` added. Most also take `device`."
    return re.sub(r"\n(?=`\w+`:)", "\n\n", doc)  # an argument's description is a paragraph


def entries(module: Any) -> Iterator[str]:
    names: dict[int, list[str]] = {}
    for name in sorted(module.__all__, key=str.lower):
        member = getattr(module, name)
        if callable(member) and getattr(member, "__module__", "") != "numpy":
            names.setdefault(id(member), []).append(name)
    for aliases in names.values():
        member = getattr(module, aliases[0])
        yield f"### {', '.join(f'`{name}`' for name in aliases)}"
        yield f"```python\n{aliases[0]}{signature(member)}\n```"
        yield summary(member)
        if inspect.isclass(member):
            yield "\n".join(methods(member))


def methods(cls: type) -> Iterator[str]:
    for name, member in sorted(vars(cls).items()):
        documented = (callable(member) or isinstance(member, property)) and member.__doc__
        if documented and name[0] != "_" and getattr(clove, name, None) is not member:
            first_paragraph = " ".join(summary(member).split("\n\n")[0].split())
            yield f"- `.{name}{signature(member)}`: {first_paragraph}"


def reference() -> str:
    parts = ["# API reference", "Most functions of a tensor are its methods too."]
    for module in map(importlib.import_module, MODULES.split()):
        parts += f"## {module.__name__}", *entries(module)
    return "\n\n".join(parts)


def on_files(files: Files, config: Any) -> Files:
    pages = {"index.md": front_page, "example.html": example, "reference.md": reference}
    for name, make in pages.items():
        files.append(File.generated(config, name, content=make()))
    return files
