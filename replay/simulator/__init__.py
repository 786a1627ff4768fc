"""A seeded cluster, written in the Google 2019 format with its ground truth."""

from replay.simulator.trace import Summary, simulate

__all__ = ["Summary", "simulate"]
