"""The best offers for each person, found with full knowledge of the population.

Given the starting rung, the response to a vector of offers is the same for everyone. So one
matrix product scores a whole batch of candidates for the whole crowd, and a candidate bred from
one person's best offers is tried on all the others.
"""

import numpy as np

from ._choice import Traits
from ._reference import Reference

_GENERATIONS = 24
_BROOD = 400
_WORK = 6_000  # utilities computed for one candidate; sets the number of draws of traits
_MARGIN = 1e-6  # how far a staircase stays from leaving someone indifferent


def best_value(crowd: Reference, objective: str) -> float:
    """The value of the best plan found."""
    rng = np.random.default_rng(0)
    search = _Search(crowd, objective, _shared_traits(crowd, _WORK, rng))
    search.consider(_simple_offers(crowd))
    simple = search.plan.copy()
    for _ in range(_GENERATIONS):
        parents = search.plan[rng.integers(len(search.plan), size=_BROOD)]
        search.consider(_mutate(parents, crowd, rng))
    if crowd.chooser.has_traits:
        # The winners partly fit the draws that picked them, so they compete again on more draws.
        finalists = np.unique(np.vstack([simple[::8], search.plan[::8]]), axis=0)
        final = _Search(crowd, objective, _shared_traits(crowd, 12 * _WORK, rng))
        final.consider(finalists)
        plans = [simple, search.plan, final.plan]
    else:
        plans = [search.plan]
    return max(crowd.summary(plan, objective).value for plan in [*plans, crowd.cutoff_offers()])


class _Search:
    """Each person's best offers among the candidates seen so far."""

    def __init__(self, crowd: Reference, objective: str, traits: Traits) -> None:
        self.crowd, self.traits = crowd, traits
        n_levels, _, n_people = crowd.effect.shape
        self.effect = (crowd.effect * crowd.guess).reshape(-1, n_people).T
        self.untreated = None
        if objective == "outcome":
            self.untreated = (crowd.untreated * crowd.guess).reshape(-1, n_people).T
        self.plan = np.zeros((n_people, n_levels))
        self.value = np.full(n_people, -np.inf)

    def consider(self, candidates: np.ndarray) -> None:
        for first in range(0, len(candidates), _BROOD):
            batch = candidates[first : first + _BROOD]
            response = self.crowd.respond(batch, self.traits)
            values = self.effect @ (response * batch.T[:, None]).reshape(-1, len(batch))
            if self.untreated is not None:
                values += self.untreated @ response.reshape(-1, len(batch))
            winner = values.argmax(axis=1)
            value = values[np.arange(len(values)), winner]
            better = value > self.value
            self.plan[better], self.value[better] = batch[winner[better]], value[better]


def _shared_traits(crowd: Reference, work: int, rng: np.random.Generator) -> Traits:
    n_draws = max(8, work // crowd.costs.size)
    return crowd.chooser.draw(n_draws, 1, crowd.lattice.n_levels, rng)


def _simple_offers(crowd: Reference) -> np.ndarray:
    """Nothing, thresholds, single levels, and staircases that lead to each level."""
    n_levels = crowd.lattice.n_levels
    above = crowd.lattice.grid.steps.min(axis=0) >= 0
    shapes = [np.eye(n_levels), above, above.T]
    costs = crowd.cost_matrix()
    steps = np.cumsum(np.r_[0, np.minimum(np.diag(costs, 1), 1)])
    # Row t holds the cost of reaching level t in one leap, or a step at a time.
    for climb in (costs.T, np.abs(steps[:, None] - steps)):
        for slope in (0.5, 1 + _MARGIN, 1.5, 2, 3):
            stairs = crowd.chooser.perceive(np.clip(1 - slope * climb, 0, 1), inverse=True)
            shapes += [stairs, np.where(above.T, stairs, 0)]
    full = np.unique(np.vstack(shapes), axis=0)
    return np.vstack([np.zeros(n_levels), full, 0.75 * full, 0.5 * full, 0.25 * full])


def _mutate(parents: np.ndarray, crowd: Reference, rng: np.random.Generator) -> np.ndarray:
    """Change each row of offers in one of six ways."""
    n, n_levels = parents.shape
    felt = crowd.chooser.perceive(parents)
    level, other = rng.integers(n_levels, size=(2, n, 1))
    index = np.arange(n_levels)
    one = index == level
    run = (index >= np.minimum(level, other)) & (index <= np.maximum(level, other))
    size = 10 ** rng.uniform(-2.5, -0.3, (n, 1))
    shift = size * rng.normal(size=(n, 1))
    # The offer at `level` that just wins, or just loses, the people of one rung.
    costs = np.minimum(crowd.costs[rng.integers(len(crowd.costs), size=n)], 2)
    rival = np.where(one, -np.inf, felt - costs).max(axis=1, keepdims=True)
    brink = rival + costs + _MARGIN * rng.choice([-1, 1], (n, 1))
    children = np.array(
        [
            np.where(one, brink, felt),
            np.where(one, rng.uniform(-0.5, 1.5, (n, 1)), felt),
            np.where(run, rng.integers(2, size=(n, 1)), felt),
            np.where(run, felt[rng.permutation(n)], felt),
            felt + run * shift,
            felt + (felt > 0) * size * rng.normal(size=felt.shape),
        ]
    )[rng.integers(6, size=n), np.arange(n)]
    return crowd.chooser.perceive(np.clip(children, 0, 1), inverse=True)
