"""Fixtures that all tests share, and the rule that in CI a skipped test has failed."""

import os

import pytest

import clove

# Several virtual devices, for the tests of placement and sharding. JAX reads this when it starts.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
# The tests compile thousands of tiny programs, and run each once.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")


@pytest.fixture(autouse=True)
def seeded():
    clove.manual_seed(0)


@pytest.fixture(params=["numpy", "jax"])
def backend(request):
    """Runs a test once on each backend, in float64."""
    with clove.use_backend(request.param) as chosen, chosen.double_precision():
        yield chosen.name


def has_gpu():
    import jax

    return jax.default_backend() == "gpu"


def pytest_collection_modifyitems(config, items):
    needing = [item for item in items if item.get_closest_marker("gpu")]
    if needing and not has_gpu():
        config.hook.pytest_deselected(items=needing)
        items[:] = [item for item in items if item not in needing]


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI, where everything must run: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
