"""A stopwatch for the benchmarks."""

import timeit


def seconds(function, budget=1.0):
    """Give the median time of a call, after a warm-up, spending about ``budget`` seconds."""
    once = timeit.timeit(function, number=1)
    if once > 3 * budget:
        return once
    times = sorted(timeit.repeat(function, number=1, repeat=max(3, min(int(budget / once), 200))))
    return times[len(times) // 2]
