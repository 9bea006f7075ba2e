import pickle

import numpy as np
import pytest

import riskbound as rb


def watch(missed, **options):
    return rb.RiskMonitor(1.0, max_risk=0.1, **options).update(2.0 * missed, np.zeros(len(missed)))


def test_false_alarms_are_rare_at_the_limit(rng):
    assert np.mean([watch(rng.random(10_000) < 0.1).alarm for _ in range(1000)]) <= 0.05


@pytest.mark.parametrize("quiet", [5000, 200_000])
def test_the_alarm_is_quick_after_a_quiet_run(rng, quiet):
    runs = [watch(np.append(rng.random(quiet) < 0.05, rng.random(2000) < 0.3)) for _ in range(41)]
    delays = np.array([run.alarm_at - quiet for run in runs])
    assert delays.min() > 0
    assert np.median(delays) <= 200


def test_looking_often_does_not_certify_falsely_as_a_fixed_bound_does(rng):
    anytime, fixed = [], []
    for missed in rng.random((120, 30, 50)) < 0.1001:
        monitor = rb.RiskMonitor(1.0, max_risk=0.1)
        anytime.append(any(monitor.update(2.0 * batch, np.zeros(50)).certified for batch in missed))
        seen = (2.0 * missed[:stop].ravel() for stop in range(1, 31))
        fixed.append(any(rb.summarize(y, 0 * y, 1.0).report().upper <= 0.1 for y in seen))
    assert np.mean(anytime) <= 0.05 < np.mean(fixed)


def test_a_good_model_is_certified_and_an_alarm_withdraws_that(rng):
    monitor = watch(rng.random(5000) < 0.05)
    assert monitor.certified
    assert 0.05 < monitor.upper < 0.07
    monitor.update(np.full(30, 2.0), np.zeros(30))
    assert monitor.upper < 0.1
    assert not monitor.certified
    assert "ALARM" in repr(monitor)


def test_batches_and_a_restart_change_nothing(rng, tmp_path):
    missed = rng.random(6000) < np.linspace(0, 0.25, 6000)
    whole, pieces = watch(missed), rb.RiskMonitor(1.0, max_risk=0.1)
    for batch in np.split(missed, [0, 1, 2, 511, 512, 1500, 1500, 5000]):
        pieces.update(2.0 * batch, np.zeros(len(batch))).save(tmp_path / "watch")
        pieces = pickle.loads(pickle.dumps(rb.RiskMonitor.load(tmp_path / "watch")))
    assert whole.alarm
    assert (pieces.alarm_at, pieces.upper, pieces.risk) == (whole.alarm_at, whole.upper, whole.risk)
    np.testing.assert_array_equal(pieces.history(), whole.history())
    n, misses, _ = whole.history()
    np.testing.assert_array_equal(misses, np.append(0, np.cumsum(missed))[n.astype(int)])


def test_the_state_stays_small():
    assert len(pickle.dumps(watch(np.zeros(3_000_000, bool)))) < 6000


def test_a_bad_batch_leaves_the_monitor_as_it_was():
    monitor = rb.RiskMonitor(1.0, max_risk=0.1)
    assert (monitor.upper, monitor.alarm) == (1, False)
    monitor.update(5.0, 0.0)
    with pytest.raises(ValueError, match="missing"):
        monitor.update([5, np.nan], [0, 0])
    assert (monitor.n, monitor.misses) == (1, 1)
