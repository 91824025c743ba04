"""Runs the lessons on NumPy and stores their outputs. It needs no browser.

    python -m tests.lessons.refresh          # every lesson
    python -m tests.lessons.refresh 03 09    # those whose names start so

It prints each lesson's time, its kernel's CPU time and peak memory, and its size on disk.
"""

import os
import sys
import time

import nbformat
from nbclient import execute

from tests.lessons.notebooks import FOLDER, LESSONS, read

USAGE = """\
import resource, sys
per_megabyte = 1 << 20 if sys.platform == "darwin" else 1 << 10
used = resource.getrusage(resource.RUSAGE_SELF)
print(f"{used.ru_utime + used.ru_stime:5.1f} s of CPU {used.ru_maxrss // per_megabyte:4} MB")
"""


def run(path):
    """The lesson at `path` with new outputs, and a line on the time and memory that it took."""
    lesson = read(path)
    lesson.cells.append(nbformat.v4.new_code_cell(USAGE))
    os.environ["CLOVE_BACKEND"] = "numpy"
    began = time.perf_counter()
    execute(lesson, cwd=FOLDER, record_timing=False, coalesce_streams=True)
    seconds = time.perf_counter() - began
    return lesson, f"{seconds:5.1f} s {lesson.cells.pop().outputs[0].text.rstrip()}"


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
        lesson, usage = run(path)
        drop_widgets(lesson)
        nbformat.write(lesson, path)
        print(f"{path.stem:24}{usage}{path.stat().st_size // 1000:5} kB")


if __name__ == "__main__":
    main(sys.argv[1:])
