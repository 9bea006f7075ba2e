"""Times two calls side by side. Machines are noisy, so only ratios from alternating rounds are reported."""

import statistics
import time


def seconds(call, at_least=0.05):
    """The mean over as many calls as fill the time."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < at_least or not calls:
        call()
        calls += 1
    return elapsed / calls


def race(ours, theirs, budget=3.0):
    """The median time of each, over as many alternating rounds as fit the budget, up to nine."""
    rounds, start = [], time.perf_counter()
    while not rounds or (len(rounds) < 9 and time.perf_counter() - start < budget):
        ours()  # wakes our threads, and lets the peer's stop spinning
        rounds.append((seconds(ours), seconds(theirs)))
    return tuple(map(statistics.median, zip(*rounds, strict=True)))


def duration(value):
    unit, factor = next(
        (pair for pair in [("s", 1), ("ms", 1e3), ("µs", 1e6)] if value * pair[1] >= 1), ("ns", 1e9)
    )
    return f"{value * factor:.3g} {unit}"
