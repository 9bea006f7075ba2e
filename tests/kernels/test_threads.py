import pytest
from threadpoolctl import threadpool_limits

from riskbound._kernels import threads
from riskbound._kernels.threads import thread_count, use_threads


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (-9, 1), (7, 7)])
def test_n_jobs_counts_as_in_scikit_learn_within_the_cpu_quota(monkeypatch, n_jobs, expected):
    monkeypatch.setattr(threads, "max_threads", lambda: 16)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 4)
    with use_threads(n_jobs), use_threads(None):
        assert thread_count() == expected
    assert thread_count() == 4


def test_threadpoolctl_limits_the_default(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 4)
    with threadpool_limits(3, user_api="openmp"):
        if threads.max_threads() != 3:
            pytest.skip("this build has no OpenMP")
        assert thread_count() == 3
