"""A zone: a part of the cluster with its own machines and owners, small enough to simulate in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from replay.simulator.columns import Columns
from replay.simulator.jobs import choose_predecessors, draw_jobs, draw_tasks
from replay.simulator.machines import draw_machines
from replay.simulator.programs import draw_programs
from replay.simulator.runs import play
from replay.simulator.usage import measure


@dataclass(frozen=True)
class Zone:
    """All that happened in a zone. Tables refer to each other by row; `runs` are the submissions that started."""

    end_s: float
    machines: Columns
    jobs: Columns
    tasks: Columns
    submissions: Columns
    runs: Columns
    windows: Columns


def simulate_zone(rng: Generator, number: int, live_tasks: int, end_s: float) -> Zone:
    machines = draw_machines(rng, number, live_tasks, end_s)
    jobs = draw_jobs(rng, number, draw_programs(rng, live_tasks), live_tasks, end_s)
    tasks = draw_tasks(rng, jobs, machines)
    submissions = play(rng, jobs, tasks, machines, end_s)
    jobs.after = choose_predecessors(rng, jobs)
    runs = submissions.take(np.isfinite(submissions.start_s))
    return Zone(end_s, machines, jobs, tasks, submissions, runs, measure(rng, jobs, tasks, runs, machines, end_s))
