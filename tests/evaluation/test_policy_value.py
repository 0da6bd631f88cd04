import numpy as np
import pytest
from worlds import OLD_CUTOFF, TOP_ONLY, Rule, height, ladder, learner

from skstrategic import PolicyScorer, compare_policies, policy_value
from skstrategic._estimation.review import Review
from skstrategic.evaluation._options import Options
from skstrategic.evaluation._sample import EvaluationSample

RAMP = Rule(lambda X: 0.2 + 0.4 * height(X))
POLICIES = {"top": TOP_ONLY, "ramp": RAMP, "everyone": Rule(lambda X: 1), "old": OLD_CUTOFF}


def width(result):
    return result.interval[1] - result.interval[0]


def covers(result, truth):
    return result.interval[0] <= truth <= result.interval[1]


@pytest.mark.parametrize("faking", [0, 1])
def test_intervals_are_narrow_and_cover_the_truth(faking):
    population = ladder(faking=faking, n_reference=50_000)
    truth = np.array([population.value(policy) for policy in POLICIES.values()])
    tables = [
        compare_policies(POLICIES, *population.deploy("pilot", 4000, seed))[:4] for seed in range(2)
    ]
    assert np.mean([(t.low <= truth) & (truth <= t.high) for t in tables]) >= 0.85
    assert np.mean([t.high - t.low for t in tables]) < 0.9
    assert np.mean([np.abs(t.value - truth) for t in tables]) < 0.15


def test_the_diagnostics_match_the_truth(world, pilot):
    result, truth = policy_value(TOP_ONLY, *pilot), world.summary(TOP_ONLY)
    assert result.share_treated == pytest.approx(truth.share_treated, abs=0.03)
    np.testing.assert_allclose(result.level_mix, truth.level_mix, atol=0.03)
    assert result.overlap > 0.6
    assert 100 < result.effective_sample_size < len(pilot[0])
    assert result.unsupported < 0.1


def test_the_estimate_matches_a_plain_loop(pilot):
    options = Options(cost=0.5)
    log = EvaluationSample.read(*pilot, options)
    evaluator, shown, terms = log.cross_fitted(options), log.offers(RAMP), []
    fold = evaluator.folds[0]
    for i in fold.positions[:40]:
        row = log.sample[i : i + 1]
        forecast, outcomes = fold.model.forecast(row), fold.model.outcome.predict(row)
        new, old = (forecast.transitions(o)[..., 0] for o in (shown[:, [i]], row.offers))
        effect, u, p = outcomes.effect.table()[..., 0], row.level[0], row.propensity[0]
        direct = sum(
            new[s, k] * shown[k, i] * (effect[s, k] - 0.5) for s in range(3) for k in range(3)
        )
        weight = min(new[:, u].sum() / old[:, u].sum() / (p if row.treatment[0] else 1 - p), 30)
        terms.append(
            direct
            + (2 * row.treatment[0] - 1)
            * weight
            * shown[u, i]
            * Review(fold.model, row).residuals[0]
        )
    np.testing.assert_allclose(
        evaluator.estimate(shown)[0].terms[fold.positions[:40]], terms, atol=0.05
    )


def test_the_correction_repairs_a_wrong_effect_model(world, monkeypatch):
    from skstrategic._outcome.regression import OutcomeRegression

    def halved(self, surface, *args):
        return original(self, surface._replace(non_mover=surface.non_mover / 2), *args)

    original = OutcomeRegression._in_units
    monkeypatch.setattr(OutcomeRegression, "_in_units", halved)
    result = policy_value(RAMP, *world.deploy([0.2, 0.6, 0.8], 6000, 0))
    assert result.value == pytest.approx(world.value(RAMP), rel=0.15)


def test_pairing_with_the_logged_policy_narrows_the_interval(world):
    X, y = world.deploy(RAMP, 3000, 0)
    table = compare_policies({"same": RAMP}, X, y)
    assert table.index.tolist() == ["same", "logged"]
    np.testing.assert_allclose(table.gain, 0, atol=1e-5)
    assert (table.gain_high - table.gain_low).same < 0.2 * (table.high - table.low).same
    with pytest.raises(ValueError, match="none named 'logged'"):
        compare_policies({"logged": RAMP}, X, y)


@pytest.mark.parametrize("inert", [0.0, 1.0])
@pytest.mark.parametrize(
    "logged", [None, [0.45, 0.5, 0.55], OLD_CUTOFF], ids=["flat", "timid", "cutoff"]
)
def test_a_log_that_cannot_tell_gives_a_wide_interval(pilot, logged, inert):
    population = ladder(inert=inert)
    result = policy_value(TOP_ONLY, *population.deploy(logged, 3000, 0))
    assert covers(result, population.value(TOP_ONLY))
    assert width(result) > 4 * width(policy_value(TOP_ONLY, *pilot))
    assert result.unsupported > 0.5


def test_a_flat_log_can_value_a_flat_policy(world):
    result = policy_value(POLICIES["everyone"], *world.deploy(None, 3000, 0))
    assert covers(result, world.value([1, 1, 1]))
    assert width(result) < 0.6


def test_score_is_policy_value_and_refuses_what_the_log_cannot_tell(world, pilot):
    model, (X, y) = learner(cost=0.5).fit(*pilot), world.deploy("pilot", 1500, 1)
    assert model.score(X, y) == policy_value(model, X, y, cost=0.5).value
    with pytest.raises(ValueError, match=r"cannot tell what the policy is worth.*PolicyScorer"):
        model.score(*world.deploy(None, 1000, 0))
    with pytest.raises(ValueError, match="out of step"):
        model.score(X, y[::-1])
    with pytest.raises(ValueError, match="too few to value a policy"):
        model.score(X, y.assign(outcome=np.nan))


def test_outcomes_that_are_late_by_arm_and_features_do_not_bias_it(world):
    X, y = world.deploy("pilot", 5000, 0)
    late = np.random.default_rng(0).random(len(y)) < 0.8 * (y.treatment & (X.income > 0))
    found = policy_value(RAMP, X, y.assign(outcome=y.outcome.mask(late)), ignorable_delay=True)
    assert covers(found, world.value(RAMP))


def test_a_known_untreated_outcome_narrows_the_interval():
    X, y = ladder(untreated=None, noise=4.0).deploy("pilot", 2500, 0)
    assert width(policy_value(RAMP, X, y, untreated_outcome=0)) < 0.8 * width(
        policy_value(RAMP, X, y)
    )


def test_a_scorer_keeps_the_folds_outcomes_out_of_its_models(world, pilot):
    X, y = pilot
    spoilt = y.assign(outcome=y.outcome.mask(y.index < 800, 1e3 * y.treatment))
    clean, dirty = (PolicyScorer(X, log)(RAMP, X[:800], y[:800]) for log in (y, spoilt))
    assert dirty == pytest.approx(clean, abs=1e-3)
    assert clean == pytest.approx(world.value(RAMP), rel=0.12)


def test_a_scorer_grades_new_rows_and_the_whole_log(world, pilot):
    scorer = PolicyScorer(*pilot)
    for X, y in (pilot, world.deploy(None, 2500, 9)):
        assert scorer(TOP_ONLY, X, y) == pytest.approx(world.value(TOP_ONLY), rel=0.06)
