"""Holds each tenant's CPI against its norm: its job's on that platform or, failing that, its own on that machine."""

from dataclasses import dataclass

import numpy as np

from models.norms import Norms, margin
from streams.machines.closed import NAN, Closed, first_known

FEWEST_READINGS = 2
"""Of a task's own, before they make a norm."""
SETTLED_READINGS = 12
"""From here on, a task's own spread counts beside its job's."""
SHORTEST_S = 30
"""A reading over less time than this is not judged."""


@dataclass(frozen=True)
class Judgement:
    """A value for each row of closed windows, or NaN."""

    job_norm: np.ndarray
    """As log CPI."""
    norm: np.ndarray
    threshold: np.ndarray
    excess: np.ndarray
    """The logarithm of CPI over norm, for the rows that are judged."""
    interfered: np.ndarray


def judge(closed: Closed, norms: Norms) -> Judgement:
    job_norm, job_spread = norms.find(closed.norm_keys)
    log_norm = first_known(job_norm, np.where(closed["readings"] >= FEWEST_READINGS, closed["usual"], NAN))
    own_counts = np.isnan(job_spread) | (closed["readings"] >= SETTLED_READINGS)
    spread = np.fmax(job_spread, np.where(own_counts, closed["spread"], NAN))
    brief = (closed["cpi_s"] > 0) & (closed["cpi_s"] < SHORTEST_S)
    threshold = np.where(brief, NAN, np.exp(log_norm + margin(spread)))
    excess = np.where(brief, NAN, np.log(closed["cpi"]) - log_norm)
    return Judgement(job_norm, np.exp(log_norm), threshold, excess, closed["cpi"] > threshold)
