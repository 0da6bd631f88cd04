"""Switch each safeguard off in a copy of the package, and see that its test then fails.

    python benchmarks/safeguards.py [NAME ...] [--n-jobs 2]

The exit status is 1 if some test passes without its safeguard. Either the test is too weak, or
the safeguard should go.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from joblib import Parallel, delayed

ROOT = Path(__file__).parents[1]
TESTS_FAILED = 1  # pytest's exit status

# By module: a name, the code, what replaces it, and words that select the test.
SWITCHES = {
    "_solvers/objective.py": [
        ("caution", "- _CAUTION *", "- 0 *", "left_nearly_alone"),
        ("switching", "_SWITCHING * float", "0 * float", "left_nearly_alone"),
        ("tether", "_TETHER = ", "_TETHER = 0 * ", "to_draw_people_up"),
        (
            "no overruling",
            "np.where(untried, 0,",
            "np.where(untried & False, 0,",
            "whatever_a_line",
        ),
        ("feared faking", "draws[0] if varied else", "draws[0] if True else", "faking_is_feared"),
    ],
    "_solvers/selection.py": [
        ("hurdle", "settings.form.hurdle * stake", "0 * stake", "do_not_churn"),
        ("max_loss", "least >= -allowed", "True", "lower_max_loss"),
        ("doubt at stake", "earned, search.information,", "earned,", "within_two_rounds"),
        ("logged outcomes", "if logged is None", "if True", "cannot_learn"),
    ],
    "_solvers/exploration.py": [
        ("lottery's room", "min(wanted, selection.room / _MARGIN)", "wanted", "within_max_loss"),
        ("blind worth", "_BLIND_WORTH *", "0 *", "strangers"),
    ],
    "_solvers/planner.py": [
        ("stale cap", "zip(hearing[1:], earlier)", "[]", "act_on_earlier"),
        (
            "once tried",
            "if previous and previous.overlap",
            "if False and previous.overlap",
            "stay_tried",
        ),
        ("stopping a loss", "if not since[1]", "if True", "loss_is_stopped"),
    ],
    "_solvers/ascent.py": [
        ("revival", "if some.offers(layers)", "if True or some.offers(layers)", "can_rise_again"),
    ],
    "behavior/_latent_class.py": [
        ("costlier moves", "_MARKUP * self", "0 * self", "nobody_has_made"),
    ],
    "behavior/_costs.py": [
        ("uneven steps", "shares, 0.15", "shares, 1e-6", "uneven_rungs"),
    ],
    "behavior/_parameters.py": [
        ("inertia", "np.log(0.05)", "np.log(1e-9)", "do_not_drift"),
    ],
    "behavior/_starts.py": [
        ("flexible starts", "if len(sample) < _FEWEST_ROWS", "if True", "starts_are_irregular"),
        ("controls", "if not len(sample.features) or not", "if True or not", "sharp_change"),
    ],
    "behavior/_trials.py": [
        ("rough fit", "sample[:_ROUGH_ROWS]", "sample", "irregular_starts_are"),
        ("late hearing", "if not mixture.lagged and", "if False and", "hear_late"),
        ("unseen moves", "else without_unseen_moves(mixture, sample)", "else mixture", "was_seen"),
        ("habits on trial", "if mean > _CLEARLY * error", "if False", "only_if_it_shows"),
        (
            "free costs",
            "if free := with_free_costs(mixture, sample)",
            "if free := None",
            "no_order",
        ),
    ],
    "behavior/_response.py": [
        ("regimes", "if gain > _EVIDENCE", "if False and gain > _EVIDENCE", "follows_the_costs"),
        ("correction", "if self.stated.cost is not None", "if True", "no_parameter_for"),
    ],
    "behavior/_mixture.py": [
        ("blurred restart", "np.minimum(mean[at], _BLURRED)", "mean[at]", "all_the_way"),
    ],
    "_outcome/linear.py": [
        ("bends", "_Index.of(straight, sample[few])", "None", "simple_curves"),
        ("pooled noise", "_POOLING = ", "_POOLING = 1e-6 * ", "rare_loss_is"),
        ("finer faking", "carried(kept, own,", "carried(kept, 0 * own,", "whole_shape"),
        ("nearly sure starts", "[1e-9, 0.02, 0.2]", "[0.02, 0.2]", "unlikely_movers"),
        (
            "effect's propensity",
            '"selection") if baseline_known else ()',
            '"selection")',
            "draws_better",
        ),
    ],
    "_outcome/terms.py": [
        ("selection by offer", "moved * (propensity", "0 * moved * (propensity", "move_cheaply"),
        ("kinks", "_MOST_KINKED = ", "_MOST_KINKED = 0 * ", "simple_curves"),
        ("propensity terms", "(propensity - 0.5) * np", "0 * propensity * np", "offers_follow"),
        ("round terms", "age >= AGES", "0 * age >= AGES", "trend_is_not"),
    ],
    "_outcome/regression.py": [
        ("outcome drift", "if not np.ptp(sample.round)", "if True", "within_two_rounds"),
        ("earlier movers", "& unknown & same", "& unknown", "within_two_rounds"),
        ("effect's misfit", "self._misfit + self", "self", "effect_intervals_cover"),
    ],
    "_outcome/drift.py": [
        ("misfit's shape", "_BANDS = 24", "_BANDS = 1", "finds_its_way"),
        ("least change", "and size > least", "", "slight_change"),
    ],
    "_core/interfaces.py": [
        ("surely stayed", "_BLUR = ", "_BLUR = 1e-9 * ", "nobody_moved_says"),
    ],
    "_core/sample.py": [
        ("twins' folds", "<= _MOST_TWINS", "<= 0", "vouch_for"),
    ],
    "_core/usual.py": [
        ("shrunk usual offers", "for kept in _KEPT", "for kept in [1]", "by_heart"),
    ],
    "_estimation/value_model.py": [
        ("joint draws", "drawn.rescaled(people.grid, ratio)", "drawn", "offsets_doubt"),
    ],
    "_estimation/overlap.py": [
        ("tried since", "untried[1] |= self", "_ = self", "strangers_stay"),
    ],
    "_estimation/review.py": [
        ("weight cap", "_HEAVIEST = ", "_HEAVIEST = 1e9 * ", "plain_loop"),
    ],
    "_estimation/logging_policy.py": [
        ("near misses", "    if is_copy:", "    if False:", "hard_rules_do_not"),
    ],
    "_estimation/buffer.py": [
        ("lottery first", "_OFF_POLICY * sample", "0 * sample", "won_the_lottery"),
    ],
    "_numerics/laplace.py": [
        ("bounded revision", "replace(posterior, mean=mode)", "posterior", "one_side"),
        ("Occam's slope", "occam = _occam", "occam = 0 * _occam", "ratchet"),
    ],
    "evaluation/_bounds.py": [
        (
            "untried incentives",
            "tried.novelty(offers",
            "0 * tried.novelty(offers",
            "cannot_tell_gives",
        ),
        ("untried arms", "blind * model.blind", "0 * blind * model.blind", "never_treated_are"),
        ("blur bound", "above, blur, blind", "above, 0 * blur, blind", "in_a_tie"),
        ("misfit bound", "if len(nearest) < 2", "if True", "log_contradicts"),
    ],
}


def is_missed(module, name, code, replacement, words):
    with tempfile.TemporaryDirectory() as folder:
        for part in ("skstrategic", "tests"):
            shutil.copytree(ROOT / part, Path(folder, part))
        for part in ("conftest.py", "pyproject.toml"):
            shutil.copy(ROOT / part, folder)
        file = Path(folder, "skstrategic", module)
        if (text := file.read_text()).count(code) != 1:
            raise ValueError(f"{module} must hold {code!r} exactly once. Update the switch.")
        file.write_text(text.replace(code, replacement))
        tests = Path(folder, "tests").rglob("test_*.py")
        files = [test for test in tests if words in test.read_text()]
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "-k", words, *files]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    failed = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("FAILED")]
    missed = result.returncode == TESTS_FAILED and bool(failed)
    print(f"{name:<22}{failed[0] if missed else 'NO TEST FAILS'}", flush=True)
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="which safeguards; all by default")
    parser.add_argument("--n-jobs", type=int, default=None, help="how many to run at a time")
    args = parser.parse_args()
    missed = Parallel(args.n_jobs, prefer="threads")(
        delayed(is_missed)(module, *switch)
        for module, switches in SWITCHES.items()
        for switch in switches
        if not args.names or switch[0] in args.names
    )
    return int(not all(missed))


if __name__ == "__main__":
    sys.exit(main())
