"""Timing contenders side by side, so that whatever disturbs one disturbs all."""

import statistics
import time

import numpy as np


def race(contenders, rounds=30, rtol=1e-9):
    """Each contender's median time in seconds, once all are seen to give the same arrays."""
    first, *others = contenders
    for _ in range(3):  # also lets caches fill and compilers finish
        expected = contenders[first]()
        for name in others:
            for got, right in zip(contenders[name](), expected, strict=True):
                right = np.asarray(right)
                scale = rtol * np.abs(right).max()
                np.testing.assert_allclose(np.asarray(got), right, rtol, scale, err_msg=name)

    def time_of(run, calls):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        return (time.perf_counter() - start) / calls

    calls = {name: max(1, round(0.02 / time_of(run, 1))) for name, run in contenders.items()}
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(time_of(run, calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def rows(work, times, targets):
    """A row for each time, then one for Clove's ratio to each contender that has a target."""
    found = [(f"{work}: {name}, ms", seconds * 1e3, None) for name, seconds in times.items()]
    for name, most in targets.items():
        if name in times:
            found.append((f"{work}: Clove / {name}", times["Clove"] / times[name], most))
    return found
