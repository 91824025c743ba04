"""The lessons as files, and on JAX. On NumPy, pytest collects them itself, through nbval."""

import os
import re
import subprocess
import sys

import pytest

from tests.lessons.notebooks import FOLDER, INDEX, LESSONS, read, tags

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


@each_lesson
def test_a_lesson_runs_on_jax(path):
    """Float32 changes last digits, so only the cells tagged `nbval-check-output` are compared."""
    command = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "-p", "no:cacheprovider"]
    command += ["--nbval-lax", "--nbval-current-env", path]
    environment = os.environ | {"CLOVE_BACKEND": "jax"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_lesson_on_backends_says_when_jax_is_missing():
    cells = read(FOLDER / "10-backends.ipynb").cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    script = "\n".join(["import sys; sys.modules['jax'] = None", *code])
    environment = os.environ | {"CLOVE_BACKEND": "numpy", "PYTHONUTF8": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=FOLDER, env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    assert result.stdout.startswith(b"JAX is not installed")


@each_lesson
def test_a_lesson_is_stored_small_and_with_its_outputs(path):
    lesson = read(path)
    code = [cell for cell in lesson.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert path.stat().st_size < 300_000
    assert "jupyter.widget" not in path.read_text(encoding="utf-8")
    # nbval compares nothing in a cell that has not been run.
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any(output.get("name") == "stderr" for output in outputs)


def test_only_the_cell_that_prints_times_is_exempt_from_comparison():
    cells = [cell for path in LESSONS for cell in read(path).cells]
    (exempt,) = [cell for cell in cells if {"nbval-ignore-output", "nbval-skip"} & {*tags(cell)}]
    assert "timeit" in exempt.source


def test_the_index_lists_every_lesson_and_each_leads_to_the_next():
    def links(cell):
        return re.findall(r"\]\((\S+\.ipynb)\)", cell.source)

    names = [path.name for path in LESSONS]
    assert list(dict.fromkeys(links(read(INDEX).cells[0]))) == names
    assert [links(read(path).cells[-1])[0] for path in LESSONS[:-1]] == names[1:]
