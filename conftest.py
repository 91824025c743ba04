"""How nbval checks the lessons. It is here since `notebooks/` is handed to students as it is."""

import os

from nbval.plugin import IPyNbFile

# The lessons' matrices are small, and threads that wait for a busy core only slow them down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collectstart(collector):
    """Compare all text. Pictures differ with the fonts and the version of Graphviz."""
    if isinstance(collector, IPyNbFile):
        collector.skip_compare += ("image/svg+xml", "text/html")
        # nbval keeps no history, so the kernel calls every cell "cell 1".
        collector.sanitize_patterns[r"\(cell \d+,"] = "(cell N,"
