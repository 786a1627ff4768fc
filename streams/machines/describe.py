"""Computes the factors of `models.factors` for each tenant of closed windows. None reads the window's own CPI."""

import numpy as np

from models.factors import NAMES
from streams.machines.closed import NAN, TINY_MAI, Closed, accesses_over, first_known
from streams.machines.layout import CYCLE

_ZERO, _ONE = np.float32(0), np.float32(1)


def describe(closed: Closed, job_norm: np.ndarray, record: np.ndarray) -> np.ndarray:
    """Returns (factors, rows). `job_norm` is log CPI, and `record` the share of earlier bursts that did harm."""
    with np.errstate(all="ignore"):
        found = _static(closed, job_norm) | _own(closed) | _neighbours(closed, record)
        return np.array([found[name] for name in NAMES], np.float32).clip(-20, 20)


def _static(closed: Closed, job_norm: np.ndarray) -> dict[str, np.ndarray]:
    cpu, memory = closed["cpu_request"] / closed.cpu_scale, closed["memory_request"] / closed.memory_scale
    others = closed.spread(closed.sizes.astype(np.float32) - 1)
    return {
        "online": closed["online"],
        "cpu_request": cpu,
        "memory_request": memory,
        "job_norm": job_norm,
        "neighbours": np.log1p(others),
        "online_neighbours": closed.of_others(closed["online"].astype(np.float32)) / np.fmax(others, 1),
        "cpu_requested": closed.of_others(cpu),
        "memory_requested": closed.of_others(memory),
    }


def _own(closed: Closed) -> dict[str, np.ndarray]:
    cpu, tiny = closed["cpu"], closed.cpu_scale / 1e4
    return {
        "last_cpi": np.log(closed["last_cpi"]),
        "recent_cpi": closed["recent"],
        "usual_cpi": closed["usual"],
        "cpi_spread": closed["spread"],
        "readings": np.log1p(closed["readings"].astype(np.float32)),
        "unread": np.where(closed["last_cpi"] > 0, np.log((closed["window"] - closed["read"]) % CYCLE), NAN),
        "bandwidth": np.sqrt(closed["bandwidth"]),
        "network": np.sqrt(closed["network"]),
        "share": closed["share"],
        "cpu": cpu / closed.cpu_scale,
        "cpu_over_usual": np.log((cpu + tiny) / (closed["usual_cpu"] + tiny)),
        "cpu_over_last": np.log((cpu + tiny) / (closed["last_cpu"] + tiny)),
        "memory": closed["memory"] / closed.memory_scale,
        "mai": np.log(closed["mai"] + TINY_MAI),
        "mai_over_usual": np.log(accesses_over(closed["mai"], closed["usual_mai"])),
        "mai_over_last": np.log(accesses_over(closed["mai"], closed["last_mai"])),
    }


def _neighbours(closed: Closed, record: np.ndarray) -> dict[str, np.ndarray]:
    load, online = closed.likely_cpu / closed.cpu_scale, closed["online"]
    rise, hunger = closed.rise, np.log(closed.appetite)
    suspicion = first_known((hunger.clip(0, 1) + 2 * record) / 3, hunger.clip(0, 1), record)
    last_rise = np.fmax(closed["last_cpu"] - closed["usual_cpu"], 0) / closed.cpu_scale
    last_hunger = np.log(accesses_over(closed["last_mai"], closed["usual_mai"]))
    accesses = load * first_known(closed.appetite, _ONE) - closed["usual_cpu"] * closed["share"] / closed.cpu_scale
    last_excess = np.log(closed["last_cpi"]) - closed["usual"]
    with_history = closed.of_others(np.isfinite(last_excess).astype(np.float32))
    memory = closed.spread(closed.total(closed["memory"] * closed["share"])) / closed.memory_scale
    return {
        "online_load": closed.of_others(load * online),
        "offline_load": closed.of_others(load * ~online),
        "machine_cpu": first_known(closed["cpu_share"], closed.spread(closed.total(load))),
        "machine_memory": first_known(closed["memory_share"], memory),
        "surge": np.sqrt(closed.of_others(rise)),
        "blind_surge": np.sqrt(closed.of_others(np.where(np.isnan(hunger), rise, _ZERO))),
        "traffic": np.sqrt(closed.most_of_others(accesses)),
        "hunger": closed.most_of_others(hunger * closed.burst),
        "suspicion": closed.most_of_others(suspicion * closed.burst),
        "pressure": np.sqrt(closed.of_others(rise * hunger)),
        "last_pressure": np.sqrt(closed.of_others(last_rise * last_hunger)),
        "last_slowdown": closed.of_others(np.fmin(last_excess, 1.5)) / np.fmax(with_history, 1),
    }
