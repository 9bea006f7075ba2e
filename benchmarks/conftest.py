"""`beside` times our call with pytest-benchmark, races it against a peer's, and lists the ratios at the end."""

import numpy as np
import pytest

from benchmarks.race import duration, race

_LINES = []


def pytest_addoption(parser):
    parser.addoption("--data", help="a folder of NAME.csv.gz tables, for the benchmarks on real data")


@pytest.fixture(scope="session")
def data_folder(request):
    return request.config.getoption("--data") or pytest.skip("needs --data")


@pytest.fixture
def beside(benchmark, request):
    def compare(ours, theirs, *, at_least, agree=None, rounds=3):
        """`agree(our result, their result)` must hold before anything is timed."""
        if agree is not None:
            assert agree(ours(), theirs())
        benchmark.pedantic(ours, rounds=rounds)
        our_time, their_time = race(ours, theirs)
        ratio = benchmark.extra_info["ratio"] = their_time / our_time
        verdict = "" if ratio >= at_least else "  SHORT"
        _LINES.append(
            f"{request.node.name:<62}{duration(our_time):>10}{duration(their_time):>10}{ratio:>9.2f}x"
            f"  (at least {at_least}x){verdict}"
        )

    return compare


@pytest.fixture
def note(request):
    return lambda text: _LINES.append(f"{request.node.name:<62}{text}")


@pytest.fixture
def linear_data():
    def draw(size, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(size, 10))
        return X, X @ np.linspace(-1, 1, 10) + np.exp(0.3 * X[:, 0]) * rng.normal(size=size)

    return draw


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ours, peer, ratio")
    for line in _LINES:
        terminalreporter.write_line(line)
