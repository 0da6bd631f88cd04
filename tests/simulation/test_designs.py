import numpy as np
import pytest

from skstrategic.simulation import make_banded, make_coupon, make_synthetic


@pytest.mark.parametrize("p", [0, 0.2, 0.75, 1])
def test_coupon_matches_its_closed_form(p):
    coupon = make_coupon()
    assert coupon.value([0, p]) == pytest.approx(1.875 * p - 1.25 * p**2, abs=1e-4)
    assert coupon.value([0, p], "outcome") == pytest.approx(5 + coupon.value([0, p]))
    assert coupon.summary([p, 0]).share_down == 0


def test_synthetic_outcomes_follow_the_papers_design():
    population = make_synthetic()
    X, y = population.deploy(None, 5000, random_state=0)
    effects = [population.effect(X.assign(level=level)) for level in range(5)]
    np.testing.assert_allclose(effects - effects[2], np.outer([-5, -2.5, 0, 2.5, 5], np.ones(5000)))
    residual = y["outcome"] - (1 + y["treatment"]) * population.effect(X)
    assert residual.std() == pytest.approx(0.5, abs=0.02)
    assert X.shape == (5000, 21)


@pytest.mark.parametrize(
    ("n_levels", "n_bands"), [(15, 2), (15, 10), (50, 4), (None, 3), (None, 7)]
)
def test_people_who_move_up_land_on_band_edges(n_levels, n_bands):
    population = make_banded(n_bands=n_bands, n_levels=n_levels, n_features=2)
    # The same seed gives the same people, and a coin flip leaves them where they start.
    before, log_before = population.deploy(None, 2000, random_state=0)
    after, log = population.deploy(np.linspace(0, 1, n_bands), 2000, random_state=0)
    band = np.asarray(log["level"], int)
    moved = band > np.asarray(log_before["level"], int)
    assert 0.1 < moved.mean() < 1
    np.testing.assert_array_equal(after["score"][moved], population.cutpoints[band[moved] - 1])
    np.testing.assert_array_equal(after["score"][~moved], before["score"][~moved])
    assert before["score"].nunique() == (n_levels or 2000)


@pytest.mark.parametrize("n_levels", [15, None])
def test_people_who_move_down_stop_at_the_top_of_the_band(n_levels):
    population = make_banded(n_bands=3, n_levels=n_levels, n_features=2)
    before, _ = population.deploy(None, 500, random_state=0)
    after, y = population.deploy([1, 0, 0], 500, random_state=0)
    assert set(y["level"]) == {0}
    gap = population.cutpoints[0] - after["score"][after["score"] < before["score"]]
    np.testing.assert_allclose(gap, 1 if n_levels else 0, atol=0.01)


@pytest.mark.parametrize(("n_levels", "span"), [(15, 14), (50, 49), (None, 100)])
def test_the_whole_climb_costs_the_same(n_levels, span):
    assert make_banded(n_levels=n_levels).cost * span == pytest.approx(0.4)


def test_finer_bands_are_worth_more():
    values = [make_banded(n_bands=n, n_levels=15, n_reference=300).best_value() for n in (2, 3, 5)]
    assert values[0] < values[1] < values[2]


def test_bad_sizes_are_refused():
    with pytest.raises(ValueError, match=r"n_levels=1 is not valid.*>= 2"):
        make_synthetic(n_levels=1)
    with pytest.raises(ValueError, match=r"n_levels=4 is not valid.*>= 5"):
        make_banded(n_bands=5, n_levels=4)
