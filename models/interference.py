"""Whether a task is interfered with in a window, from what its neighbours do: PCA, then Gaussian naive Bayes.

No input is a CPI. Earlier windows' labels reach it only through `suspicion`, as the neighbours' track record.
"""

from dataclasses import dataclass, field

import numpy as np

from models import regression
from models.factors import Readings, places

INPUTS = (
    *("suspicion", "hunger", "pressure", "traffic", "surge", "blind_surge", "last_pressure"),
    *("online_load", "offline_load", "machine_memory", "neighbours", "cpu_over_usual"),
)
FEWEST_OF_A_CLASS = 30
MOST_COMPONENTS = 4

_PLACES = places(*INPUTS)


def inputs_of(factors: np.ndarray) -> np.ndarray:
    """Returns (inputs, rows), with 0 for what is unknown."""
    return np.nan_to_num(factors[_PLACES], copy=False)


@dataclass(frozen=True, eq=False)
class Interference:
    """Untrained, it has no components and says nothing."""

    components: np.ndarray = field(default_factory=lambda: np.zeros((0, len(INPUTS)), np.float32))
    """The weights of the inputs in each principal component."""
    parabolas: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    """What each component adds to the log odds, which for two Gaussians is a parabola. The highest power is first."""

    def predict(self, factors: np.ndarray) -> np.ndarray:
        """Returns scores from 0 to 1, or NaN. A row's result does not depend on the other rows."""
        if not len(self.components):
            return np.full(factors.shape[1], np.nan, np.float32)
        return 1 / (1 + np.exp(-self._log_odds(inputs_of(factors)).clip(-14, 14)))

    def _log_odds(self, inputs: np.ndarray) -> np.ndarray:
        log_odds = np.zeros(inputs.shape[1], np.float32)
        for weights, parabola in zip(self.components, self.parabolas, strict=True):
            log_odds += np.polyval(parabola, regression.apply(weights, inputs))
        return log_odds

    def loss(self, data: Readings) -> float:
        """Returns 1 less F1, on labelled readings."""
        said, label = self.predict(data.factors) >= 0.5, data.rows["label"] > 0
        return float(1 - 2 * (said & label).sum() / max(said.sum() + label.sum(), 1))

    @staticmethod
    def fit(data: Readings) -> "Interference | None":
        """Takes labelled readings, and returns None if either class is too rare.

        The number of components, and the odds from which it says yes, are those that give the best F1.
        """
        from sklearn.decomposition import PCA
        from sklearn.naive_bayes import GaussianNB
        from threadpoolctl import threadpool_limits

        inputs, label = inputs_of(data.factors), data.rows["label"] > 0
        if min(label.sum(), (~label).sum()) < FEWEST_OF_A_CLASS:
            return None
        # PCA is blind to the label. Scaling each input by how well it parts the classes puts the telling ones first.
        yes, no = (inputs[:, chosen].astype(np.float64) for chosen in (label, ~label))
        variance = yes.var(axis=1) + no.var(axis=1) + 1e-6
        scale = (yes.mean(axis=1) - no.mean(axis=1)) ** 2 / variance**1.5
        if not scale.any():
            return None
        with threadpool_limits(1):  # or the result depends on the number of cores
            components = PCA(MOST_COMPONENTS, svd_solver="full").fit(inputs.T * scale).components_ * scale
            bayes = GaussianNB(var_smoothing=1e-6).fit((components @ inputs).T, label)
        mean, variance = bayes.theta_, bayes.var_
        of_classes = np.stack([-0.5 / variance, mean / variance, -0.5 * (mean**2 / variance + np.log(variance))], -1)
        parabolas, candidates = of_classes[1] - of_classes[0], []
        for count in range(1, MOST_COMPONENTS + 1):
            model = Interference(components[:count].astype(np.float32), parabolas[:count].astype(np.float32))
            cut, f1 = best_cut(model._log_odds(inputs), label)
            model.parabolas[0, 2] -= cut
            candidates.append((f1, model))
        return max(candidates, key=lambda candidate: candidate[0])[1]


def best_cut(scores: np.ndarray, label: np.ndarray) -> tuple[float, float]:
    """Returns the score from which saying yes gives the highest F1, and that F1."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * label[order].cumsum() / (np.arange(1, len(order) + 1) + label.sum())
    f1[:-1][np.diff(scores[order]) == 0] = 0  # a cut cannot part equal scores
    return float(scores[order[f1.argmax()]]), float(f1.max())
