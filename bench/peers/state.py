"""What the peers remember: one value in their state store for each task, job and group of jobs."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct, field, msgpack

from bench.peers.tally import JOB_PACE, RUN_PACE, Tally

UNSEEN, RUNNING, ENDED = range(3)

Read = Callable[[bytes], bytes | None]


class Group(Struct, array_like=True, gc=False):
    """The jobs of one owner, or those among them that share a program or a name."""

    runs: Tally = field(default_factory=partial(Tally, *RUN_PACE))
    jobs: Tally = field(default_factory=partial(Tally, *JOB_PACE))
    usual_cpu: float = 0.0
    usual_memory: float = 0.0


class Job(Struct, array_like=True, gc=False):
    life: int = 0
    """How often it has been forgotten, and with it its tasks."""
    runs: Tally = field(default_factory=partial(Tally, *RUN_PACE))
    program: str | None = None
    name: str | None = None
    tier: int | None = None
    scheduling_class: int | None = None
    status: int = UNSEEN
    retry: bool = False
    length_known: bool = False
    starts: int = 0
    first_us: int = 0
    last_us: int = 0
    submitted_us: int = 0
    start_us: int = 0
    tasks: int = 0
    failed_tasks: int = 0
    worst_streak: int = 0


class Task(Struct, array_like=True, gc=False):
    """The fields mean what they do in `streams/layout.py`."""

    life: int = -1
    status: int = UNSEEN
    outcome: int = 0
    scored: bool = False
    prior_scored: bool = False
    retry: bool = False
    inherited: bool = False
    same_machine: bool = False
    length_known: bool = False
    last_us: int = 0
    event_us: int = 0
    run: int | None = None
    machine: str | None = None
    start_us: int = 0
    end_us: int = 0
    last_window: int | None = None
    prior_run: int | None = None
    prior_machine: str | None = None
    prior_start_us: int = 0
    prior_end_us: int = 0
    cpu_request: float = 0.0
    memory_request: float = 0.0
    memory_limit: float = 0.0
    starts: int = 0
    failures: int = 0
    evictions: int = 0
    streak: int = 0
    failed_us: int = 0
    wait_s: float = 0.0
    memory: float = 0.0
    prior_memory: float = 0.0
    last_length_s: float = 0.0
    length_change: float = 0.0
    score: tuple[float, int] = (0.0, 0)
    prior_score: tuple[float, int] = (0.0, 0)
    windows: bytes = b""
    window_end_us: int = 0
    window_run_us: int = -1
    run_windows: int = 0
    waiting: list[tuple[int, int, str, bool]] = field(default_factory=list)
    """The seq, time and machine of each event that has not met its window, and whether it is an end."""


_encode = msgpack.Encoder().encode
_DECODERS = {kind: msgpack.Decoder(kind).decode for kind in (Group, Job, Task)}


class _Loaded(dict):
    def __init__(self, prefix: bytes, kind: type, read: Read) -> None:
        self.prefix, self._kind, self._decode, self._read = prefix, kind, _DECODERS[kind], read

    def __missing__(self, name: object) -> Struct:
        stored = self._read(self.prefix + _encode(name))
        self[name] = value = self._decode(stored) if stored else self._kind()
        return value


class Family:
    """One owner's state for the length of one checkpoint: a value is read when first needed, and written once."""

    def __init__(self, read: Read) -> None:
        self.tasks, self.jobs = _Loaded(b"t", Task, read), _Loaded(b"j", Job, read)
        self.programs, self.namesakes = _Loaded(b"p", Group, read), _Loaded(b"n", Group, read)
        self._owners = _Loaded(b"o", Group, read)
        self.owner: Group = self._owners[None]

    def changes(self) -> Iterator[tuple[bytes, bytes]]:
        for loaded in (self.tasks, self.jobs, self.programs, self.namesakes, self._owners):
            prefix = loaded.prefix
            for name, value in loaded.items():
                yield prefix + _encode(name), _encode(value)
