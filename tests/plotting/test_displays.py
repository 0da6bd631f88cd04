import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from skstrategic import StrategicPolicyLearner, compare_policies, offers
from skstrategic.plotting import (
    LevelMixDisplay,
    OffersDisplay,
    PolicyTableDisplay,
    PolicyValueDisplay,
    ResponseCalibrationDisplay,
    ResponseDisplay,
    ValueCurveDisplay,
)
from skstrategic.simulation import Population, make_coupon

# Matplotlib would read the first as a formula, hide the second and fail on the third.
NAMES = ["$5-$10", "_old", r"$\nope$"]
HISTORY = pd.DataFrame(
    [(name, seed, t, t + seed**2) for name in NAMES for seed in range(3) for t in (1, 2)],
    columns=["learner", "seed", "round", "value"],
)
COMPARISON = pd.DataFrame({"value": [1, 2, 3], "low": [0, 1, 2.5], "high": [2, 4, 3.5]}, NAMES)


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    def effect(X):
        return X["level"].map(dict(zip(NAMES, [-2, 1, 3])))

    def features(n_samples, rng):
        return pd.DataFrame({"v": rng.normal(size=n_samples)})

    population = Population(features, NAMES, [3, 2, 1], effect, cost=0.2, response="softmax")
    X, y = population.deploy("pilot", 2000, random_state=0)
    learner = StrategicPolicyLearner(manipulable="level", random_state=0).fit(X, y)
    return population, learner, X, y


@pytest.mark.parametrize(
    "display",
    [
        ValueCurveDisplay(HISTORY),
        ValueCurveDisplay(HISTORY.assign(learner="a"), references=dict.fromkeys(NAMES, 1)),
        PolicyValueDisplay(COMPARISON),
        LevelMixDisplay([0.5, 0.3, 0.2], [0.1, 0.2, 0.7], NAMES),
        OffersDisplay(np.eye(3), NAMES),
        ResponseDisplay(pd.DataFrame(np.eye(3), [0, 0.5, 1], NAMES), NAMES[2]),
        ResponseCalibrationDisplay(np.eye(3), [0, 1, 2], NAMES),
    ],
)
def test_names_are_drawn_literally_on_the_given_axes(display):
    figure, ax = plt.subplots()
    assert display.plot(ax) is display
    assert (display.ax_, display.figure_) == (ax, figure)
    figure.canvas.draw()
    literal = {text.get_text() for text in figure.findobj(plt.Text) if not text.get_parse_math()}
    assert literal >= set(NAMES)


def test_a_table_is_drawn_literally_with_offers_as_percentages():
    table = pd.DataFrame({NAMES[2]: NAMES, "share": 0.3, "offer_1": [0.5, np.nan, 1]})
    display = PolicyTableDisplay(table).plot()
    display.figure_.canvas.draw()
    texts = [cell.get_text() for cell in display.table_.get_celld().values()]
    assert not any(text.get_parse_math() for text in texts)
    assert [text.get_text() for text in texts][3:9] == [NAMES[0], "30%", "50%", NAMES[1], "30%", ""]


def test_value_curve_shows_the_mean_and_range_over_seeds():
    display = ValueCurveDisplay.from_history(HISTORY, references={"best": 9})
    np.testing.assert_allclose(display.lines_[0].get_xydata(), [[1, 8 / 3], [2, 11 / 3]])
    assert set(display.ax_.collections[0].get_paths()[0].vertices[:, 1]) == {1, 2, 5, 6}
    assert display.lines_[-1].get_ydata()[0] == 9


def test_level_mix_bars_show_the_truth():
    display = LevelMixDisplay.from_population(make_coupon(), [0, 1])
    np.testing.assert_allclose(
        [bars.datavalues for bars in display.bars_], [[0.5, 0.5], [0.25, 0.75]]
    )


def test_fitted_level_mix_is_near_the_truth(fitted):
    population, learner, X, _ = fitted
    display = LevelMixDisplay.from_estimator(learner, X)
    np.testing.assert_allclose(display.before, population.summary([0, 0, 0]).level_mix, atol=0.06)
    np.testing.assert_allclose(display.after, population.summary(learner).level_mix, atol=0.06)


def test_offers_are_the_policys(fitted):
    _, learner, X, _ = fitted
    display = OffersDisplay.from_estimator(learner, X)
    np.testing.assert_allclose(display.line_.get_ydata(), offers(learner, X).mean(axis=0), 1e-5)
    assert [label.get_text() for label in display.ax_.get_xticklabels()] == NAMES


def test_offers_show_how_many_get_each_menu():
    rare = np.random.default_rng(0).random((20, 2))
    display = OffersDisplay(np.vstack([[[0, 1]] * 130, [[0, 0]] * 50, rare])).plot()
    names = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert names == ["65% of people", "25% of people", "The other 10%", "Mean"]


def test_a_learners_history_shows_realised_beside_forecast():
    columns = {"value": 9, "realised_value": [1, 2], "forecast_value": [np.nan, 3]}
    display = ValueCurveDisplay.from_history(pd.DataFrame({"round": [1, 2]} | columns))
    assert [line.get_ydata()[-1] for line in display.lines_] == [2, 3]


def test_legends_in_a_grid_stay_within_their_own_axes():
    figure, axes = plt.subplots(2, 2, figsize=(9, 7))
    for ax in axes.ravel():
        OffersDisplay(np.eye(3), NAMES).plot(ax)
    figure.canvas.draw()
    for ax in axes.ravel():
        assert ax.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4


def test_fitted_response_is_near_the_truth(fitted):
    population, learner, X, _ = fitted
    display = ResponseDisplay.from_estimator(learner, X[:200], level="_old")
    truth = population.summary([0, 0.5, 0]).level_mix
    np.testing.assert_allclose([line.get_ydata()[10] for line in display.lines_], truth, atol=0.06)
    with pytest.raises(ValueError, match="level='new' is not known"):
        ResponseDisplay.from_estimator(learner, X, level="new")


def test_a_good_fit_lies_on_the_diagonal(fitted):
    population, learner, _, _ = fitted
    display = ResponseCalibrationDisplay.from_estimator(
        learner, *population.deploy("pilot", 5000, 1)
    )
    predicted, observed = np.vstack([line.get_xydata() for line in display.lines_]).T
    assert np.ptp(predicted) > 0.8
    assert np.abs(predicted - observed).mean() < 0.05


def test_calibration_leaves_out_thin_bins():
    predicted = [[0.8, 0.2]] * 40 + [[0, 1]] * 3
    display = ResponseCalibrationDisplay(predicted, [0, 1] * 20 + [1] * 3, "ab").plot()
    np.testing.assert_allclose(display.lines_[1].get_xydata(), [[0.2, 0.5]])


@pytest.mark.parametrize(
    ("gain", "ends"), [(False, ["low", "high"]), (True, ["gain_low", "gain_high"])]
)
def test_intervals_are_the_comparisons(fitted, gain, ends):
    _, learner, X, y = fitted
    display = PolicyValueDisplay.from_policies({"new": learner}, X, y, gain=gain)
    drawn = [bar.get_segments()[0][:, 0] for bar in display.ax_.collections]
    np.testing.assert_allclose(drawn, compare_policies({"new": learner}, X, y)[ends])


def test_many_levels_get_fewer_ticks():
    ax = OffersDisplay(np.zeros((2, 50))).plot().ax_
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(k) for k in range(0, 50, 3)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ValueCurveDisplay(HISTORY, column="profit"), "'profit'.*result of simulate"),
        (lambda: PolicyValueDisplay.from_comparison(COMPARISON, gain=True), "compare_policies"),
        (lambda: LevelMixDisplay([1], [0.5, 0.5], "ab"), r"shapes \(1,\) and \(2,\)"),
        (lambda: LevelMixDisplay.from_estimator(object(), None), "no predict_response"),
        (lambda: OffersDisplay([0, 1]), r"offers has shape \(2,\)"),
        (lambda: ResponseCalibrationDisplay(np.eye(2), [0], "ab"), r"predicted has shape \(2, 2\)"),
        (lambda: ResponseCalibrationDisplay(np.eye(2), [1, 2], "ab"), "Give positions"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"skstrategic\[plot\]"):
        ValueCurveDisplay.from_history(HISTORY)


def test_importing_does_not_load_matplotlib():
    code = "import sys, skstrategic.plotting; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
