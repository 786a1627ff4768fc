"""A logistic regression on the history's failure rates, which is where the trees start from.

Failures come in bursts from a few jobs, so that a day of a large cluster holds only some dozens of independent
cases. Trees alone learn those by heart. A smooth model of the rates carries better to the next case.
"""

import numpy as np

from models import features

RIDGE = 50.0
USAGE_TERMS = 4
"""How many of a run's terms, the last ones, come from usage."""
USUAL_SHARE = 0.02
"""The share of runs that is taken to fail where nothing else is known."""


def terms(rows: np.ndarray) -> np.ndarray:
    """Returns the regression's inputs, (terms, rows). The first is the constant."""
    columns = dict(zip(features.names(rows.dtype), features.matrix(rows).T, strict=True))
    made = _run_terms(columns) if rows.dtype == features.RUN else _job_terms(columns)
    return np.array([np.ones(len(rows)), *made], np.float32)


def apply(coefficients: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Returns log odds. A matrix product would round differently from one batch size to another."""
    log_odds = np.zeros(inputs.shape[1], np.float32)
    for part in inputs * coefficients[:, None]:
        log_odds += part
    return log_odds


def fit(inputs: np.ndarray, failed: np.ndarray, weight: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns the coefficients of what is best added to the log odds in `start`."""
    from scipy.optimize import minimize
    from scipy.special import expit
    from threadpoolctl import threadpool_limits

    inputs = inputs.astype(np.float64)
    ridge = np.r_[0.1, np.full(len(inputs) - 1, RIDGE)]

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = start + coefficients @ inputs
        value = weight @ (np.logaddexp(0, log_odds) - failed * log_odds) + ridge @ coefficients**2 / 2
        return value, inputs @ (weight * (expit(log_odds) - failed)) + ridge * coefficients

    def curvature(coefficients: np.ndarray) -> np.ndarray:
        risk = expit(start + coefficients @ inputs)
        return (inputs * (weight * risk * (1 - risk))) @ inputs.T + np.diag(ridge)

    with threadpool_limits(1):  # or the result depends on the number of cores
        best = minimize(loss, np.zeros(len(inputs)), jac=True, hess=curvature, method="trust-exact", tol=0.01)
    return best.x.astype(np.float32)


def _known(values: np.ndarray) -> np.ndarray:
    return np.fmax(values, 0)


def _log_odds(share: np.ndarray) -> np.ndarray:
    share = np.minimum(np.maximum(share, 1e-4), 1 - 1e-4)
    return np.log(share / (1 - share))


def _log_share(share: np.ndarray) -> np.ndarray:
    return np.log1p(_known(share) / 0.003)


def _lean(share: np.ndarray, count: np.ndarray, wider: np.ndarray | float, cases: float) -> np.ndarray:
    """Returns a share that leans on that of a wider group as if this were so many more cases."""
    return (_known(share) * (count + 0.5) + cases * wider) / (count + cases)


def _run_terms(row: dict[str, np.ndarray]) -> list[np.ndarray]:
    owner = _lean(row["owner.share"], row["owner.ended"], USUAL_SHARE, 20)
    program = _lean(row["program.share"], row["program.ended"], owner, 10)
    job = _lean(row["job.share"], row["job.ended"], program, 3)
    task = (row["failures"] + 2 * job) / (np.maximum(row["starts"] - 1, row["failures"]) + 2)
    program_peers = _lean(row["program.peer_share"], row["program.peers"], program, 3)
    job_peers = _lean(row["job.peer_share"], row["job.peers"], program_peers, 3)
    shared = [
        *(_log_odds(share) + 4 for share in (owner, program, job, task, program_peers, job_peers)),
        *(_log_share(row[name]) for name in ("job.per_start", "program.per_start", "owner.per_start")),
        *(_log_share(row[name]) for name in ("job.last_many", "job_failed_tasks")),
        *(_known(row[name]) for name in ("job.finish_share", "job.evict_share", "program.evict_share")),
        *(np.sqrt(_known(row[name])) for name in ("program_job_share", "owner_job_share")),
        np.log(np.clip(row["job_tasks"], 1, 1000)),
        np.log1p(np.minimum(row["job.recent_failures"], 300)),
        np.log1p(np.minimum(_known(row["age_over_failed"]), 100)),
        np.log1p(_known(row["age_s"]) / 3600),
        row["job.ended"] == 0,
    ]
    retry = row["retry"]
    usage = [  # scaled so that the ridge leaves them room
        5 * np.clip(_known(row["usage.memory_peak"]) - 0.6, 0, 0.6),
        20 * np.minimum(_known(row["usage.memory_growth"]), 0.2),
        5 * _known(1 - row["usage.windows_left"] / 100),
        2.0 * (row["last_memory"] >= 0.9),
    ]
    return [retry, row["inherited"], np.log1p(row["streak"]), *shared, *(retry * term for term in shared), *usage]


def _job_terms(row: dict[str, np.ndarray]) -> list[np.ndarray]:
    made, wider = [], np.full_like(row["starts"], USUAL_SHARE)
    for scope in ("owner", "program", "name"):
        wider = _lean(row[f"{scope}.share"], row[f"{scope}.ended"], wider, 3)
        made += [_log_odds(wider) + 4, row[f"{scope}.ended"] == 0, np.arcsinh(row[f"{scope}.streak"])]
        made += [_log_share(row[f"{scope}.{name}"]) for name in ("recent_share", "last_many", "peer_share")]
        made += [_known(row[f"{scope}.{name}"]) for name in ("last_few", "finish_share")]
    return made
