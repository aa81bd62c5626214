"""Options and fixtures for both `tests` and `benchmarks`."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")

ROOT = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run the benchmarks instead of the tests")
    parser.addoption(
        "--full",
        action="store_true",
        help="with --benchmark: time all 1,750 fits, cold starts, other designs and sizes, each pass and large inputs",
    )
    parser.addoption(
        "--seeds", type=int, help="with --benchmark: fits of each family's programs (default: 1, or 3 in full)"
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """ArviZ 0.x writes a file on its first import of the day, and fails where two workers do so at once."""
    import arviz  # noqa: F401


def pytest_collection_modifyitems(config, items):
    def is_benchmark(item):
        return item.path.is_relative_to(ROOT / "benchmarks")

    if config.getoption("--benchmark"):
        full = config.getoption("--full")
        wanted = [item for item in items if is_benchmark(item) and (full or not item.get_closest_marker("full"))]
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = wanted
        return
    for item in filter(is_benchmark, items):
        item.add_marker(pytest.mark.skip(reason="a benchmark: run pytest --benchmark"))


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_the_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CROSSBAYES_")]:
            if name != "CROSSBAYES_CACHE":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data sets, which their licences keep out of this repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data sets are not in ../shared/data")
    return folder
