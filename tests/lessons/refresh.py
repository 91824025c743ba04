"""Runs the lessons on NumPy and stores their outputs. It needs no browser.

    python -m tests.lessons.refresh          # every lesson
    python -m tests.lessons.refresh 03 09    # those whose names start so

It prints each lesson's time, its kernel's peak memory and its size on disk.
"""

import os
import sys
import time

import nbformat
from nbclient import execute

from tests.lessons.notebooks import FOLDER, LESSONS, read

PEAK_MB = """\
import resource, sys
per_megabyte = 1 << 20 if sys.platform == "darwin" else 1 << 10
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // per_megabyte)
"""


def run(path, backend):
    """The lesson at `path` with new outputs, the seconds that it took, and its peak megabytes."""
    lesson = read(path)
    lesson.cells.append(nbformat.v4.new_code_cell(PEAK_MB))
    os.environ["CLOVE_BACKEND"] = backend
    began = time.perf_counter()
    execute(lesson, cwd=FOLDER, record_timing=False, coalesce_streams=True)
    seconds = time.perf_counter() - began
    return lesson, seconds, int(lesson.cells.pop().outputs[0].text)


def drop_widgets(lesson):
    """Live widgets are nothing without a kernel. Their still pictures are outputs of their own."""
    lesson.metadata = {
        "kernelspec": lesson.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in lesson.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)


def main(prefixes):
    chosen = [path for path in LESSONS if path.name.startswith(tuple(prefixes or [""]))]
    if not chosen:
        sys.exit(f"No lesson's name starts with {' or '.join(prefixes)}. Give numbers, like 03.")
    for path in chosen:
        lesson, seconds, megabytes = run(path, "numpy")
        drop_widgets(lesson)
        nbformat.write(lesson, path)
        print(f"{path.stem:24}{seconds:5.1f} s{megabytes:5} MB{path.stat().st_size // 1000:5} kB")


if __name__ == "__main__":
    main(sys.argv[1:])
