"""The machines step: who runs on each machine in each window, their CPI, and who is slowing whom."""

from streams.machines.state import Machines
from streams.machines.step import Findings, step

__all__ = ["Findings", "Machines", "step"]
