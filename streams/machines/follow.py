"""The first pass: follows who runs where, sums up usage, and closes windows. It needs no model."""

import math

import numpy as np

from models.norms import DEVIATIONS, LEAST_MARGIN
from records.codes import EventType, Kind
from records.schema import SECOND_US
from streams.compiled import inner, kernel
from streams.layout import Row
from streams.machines.layout import CYCLE, DAY, MONTH, WINDOW_S, WINDOW_US
from streams.tally import known_or

USAGE, TASK, MACHINE, MACHINE_USAGE = map(int, (Kind.USAGE, Kind.TASK, Kind.MACHINE, Kind.MACHINE_USAGE))
SCHEDULE, REMOVE = int(EventType.SCHEDULE), int(EventType.REMOVE)

LEAST_CPI, MOST_CPI = 0.1, 50.0
"""No processor does better than the first, and a reading beyond the second is of a task that hardly ran."""
MEMORY, RECENT = 24, 4
"""The windows that a usual level mostly rests on, and the recent level of CPI."""
FIRST_SPREAD = 0.08
"""The standard deviation of log CPI that a task is taken to have until it shows its own."""
LEAST_SPREAD = 0.03


@kernel
def follow(
    inputs: np.ndarray, progress: Row, tenants: np.ndarray, machines: np.ndarray, seen: np.ndarray, stays: np.ndarray
) -> None:
    """Copies each tenant of each window that closes to `seen` and `stays`. Stops early if they could run out."""
    while progress.read < len(inputs):
        record = inputs[progress.read]
        if record.window > progress.window:
            if progress.measured:
                if progress.closed + len(tenants) > len(seen):
                    return
                _close(progress, tenants, machines, seen, stays)
            progress.window, progress.measured = record.window, False
        if record.machine:
            _apply(record, progress, tenants[record.tenant], machines[record.machine])
        progress.read += 1


@inner
def _apply(record: Row, progress: Row, tenant: Row, machine: Row) -> None:
    window = progress.window
    into_s = (record.time_us - (window - 1) * WINDOW_US) / SECOND_US
    if machine.expires <= window and not machine.described:
        machine.platform, machine.cpu_capacity, machine.memory_capacity = 0, np.nan, np.nan
    machine.expires = window + MONTH + 1
    if record.kind == MACHINE:
        machine.described = record.type != REMOVE
        machine.platform = record.platform or machine.platform
        machine.cpu_capacity = known_or(record.cpu_capacity, machine.cpu_capacity)
        machine.memory_capacity = known_or(record.memory_capacity, machine.memory_capacity)
    elif record.kind == MACHINE_USAGE and into_s > 0:
        machine.cpu_share, machine.memory_share, machine.shares_window = record.cpu_share, record.memory_share, window
    elif record.kind == TASK or (record.kind == USAGE and into_s > 0):
        if tenant.expires <= window:
            _move_in(tenant, window)
        tenant.online |= record.online
        tenant.alloc_set |= record.alloc_set
        if record.kind == TASK:
            _move(record, tenant, window, into_s)
        elif not tenant.alloc_set:
            _use(record, tenant)
            machine.measured = progress.measured = True
        # A run's last usage can come a few seconds after its end.
        tenant.expires = window + (2 if tenant.ended else MONTH if tenant.started else DAY)


@inner
def _move_in(tenant: Row, window: int) -> None:
    tenant.started = tenant.ended = tenant.online = tenant.alloc_set = False
    tenant.fresh, tenant.began, tenant.began_s = True, window, 0
    tenant.windows = tenant.readings = tenant.mai_readings = 0
    tenant.cpu_request = tenant.memory_request = np.nan
    tenant.last_cpu = tenant.usual_cpu = tenant.last_mai = tenant.usual_mai = np.nan
    tenant.last_cpi = tenant.recent = tenant.usual = tenant.spread = np.nan
    _empty(tenant)


@inner
def _empty(tenant: Row) -> None:
    tenant.cpu = tenant.memory = tenant.cpi = tenant.mai = tenant.bandwidth = tenant.network = np.nan
    tenant.seconds = tenant.cpi_s = 0


@inner
def _move(record: Row, tenant: Row, window: int, into_s: float) -> None:
    tenant.cpu_request = known_or(record.cpu_request, tenant.cpu_request)
    tenant.memory_request = known_or(record.memory_request, tenant.memory_request)
    if record.type == SCHEDULE:
        tenant.started, tenant.ended, tenant.online = True, False, record.online
        earlier = record.before_trace or into_s <= 0
        tenant.began, tenant.began_s = (window - 1, 0) if earlier else (window, math.floor(into_s))
    else:
        tenant.ended, tenant.ended_s = True, math.ceil(max(into_s, 0))
        # A window that covers a whole run lies only partly in this one.
        tenant.seconds = min(tenant.seconds, max(tenant.ended_s, 1))


@inner
def _use(record: Row, tenant: Row) -> None:
    seconds = min(max((record.time_us - record.start_us) / SECOND_US, 1), WINDOW_S)
    tenant.seconds += seconds
    share = seconds / tenant.seconds
    tenant.cpu = _blend(tenant.cpu, record.cpu_avg, share)
    tenant.memory = _blend(tenant.memory, record.memory_avg, share)
    tenant.bandwidth = _blend(tenant.bandwidth, record.memory_bandwidth, share)
    tenant.network = _blend(tenant.network, record.network_in + record.network_out, share)
    if LEAST_CPI <= record.cpi <= MOST_CPI:
        tenant.cpi_s += seconds
        tenant.cpi = _blend(tenant.cpi, record.cpi, seconds / tenant.cpi_s)
    if record.mai <= 1:
        tenant.mai = _blend(tenant.mai, record.mai, share)


@inner
def _blend(mean: float, value: float, share: float) -> float:
    return known_or(mean + (value - mean) * share, known_or(mean, value))


@inner
def _close(progress: Row, tenants: np.ndarray, machines: np.ndarray, seen: np.ndarray, stays: np.ndarray) -> None:
    window = progress.window
    for tenant in tenants:
        if tenant.cpi_s and tenant.readings:
            machines[tenant.machine].compared += 1
            machines[tenant.machine].slowed += math.log(tenant.cpi) - tenant.usual > _far(tenant)
    for slot in range(1, len(tenants)):
        tenant = tenants[slot]
        machine = machines[tenant.machine]
        if tenant.expires <= window or tenant.alloc_set or not machine.measured:
            continue
        seconds = min(tenant.seconds, WINDOW_S) or _unmeasured_s(tenant, window)
        if seconds <= 0:
            continue
        seen[progress.closed], stay = tenant, stays[progress.closed]
        stay.tenant, stay.window, stay.share, stay.platform = slot, window, seconds / WINDOW_S, machine.platform
        stay.cpu_capacity, stay.memory_capacity = machine.cpu_capacity, machine.memory_capacity
        reported = machine.shares_window == window
        stay.cpu_share = machine.cpu_share if reported else np.nan
        stay.memory_share = machine.memory_share if reported else np.nan
        progress.closed += 1
        _remember(tenant, window, machine.slowed >= max(2, machine.compared / 2))
    for machine in machines:
        machine.measured, machine.compared, machine.slowed = False, 0, 0


@inner
def _unmeasured_s(tenant: Row, window: int) -> int:
    """How long a task with no usage in the window was there. After a silent day, its end was probably lost."""
    from_s = tenant.began_s if tenant.began == window else 0
    if not tenant.started:
        return 0
    if tenant.ended:
        return tenant.ended_s - from_s if tenant.expires == window + 2 else 0
    return WINDOW_S - from_s if tenant.expires - MONTH + DAY > window else 0


@inner
def _remember(tenant: Row, window: int, disturbed: bool) -> None:
    """A machine is `disturbed` while most of its tasks are far above their usual CPI."""
    if not math.isnan(tenant.mai):
        tenant.mai_readings = min(tenant.mai_readings + 1, MEMORY)
        count = 4 * MEMORY if tenant.cpu > 2 * tenant.usual_cpu else tenant.mai_readings
        tenant.last_mai, tenant.usual_mai = tenant.mai, _usual(tenant.usual_mai, tenant.mai, count)
    if not math.isnan(tenant.cpu):
        tenant.windows = min(tenant.windows + 1, MEMORY)
        tenant.last_cpu, tenant.usual_cpu = tenant.cpu, _usual(tenant.usual_cpu, tenant.cpu, tenant.windows)
    if tenant.cpi_s:
        tenant.read = window % CYCLE
        _remember_cpi(tenant, disturbed)
    tenant.fresh = False
    _empty(tenant)


@inner
def _usual(level: float, value: float, count: int) -> float:
    """A mean that a burst lifts only slowly."""
    return known_or(level + min(value - level, 0.3 * max(level, value / 10)) / count, value)


@inner
def _far(tenant: Row) -> float:
    return max(DEVIATIONS * tenant.spread, LEAST_MARGIN)


@inner
def _remember_cpi(tenant: Row, disturbed: bool) -> None:
    """The usual level hardly moves on a disturbed machine. Elsewhere it soon follows a shift, but not a stray reading.

    The spread comes from the steps between readings, which a level that is still wrong does not spoil.
    """
    value, last = math.log(tenant.cpi), math.log(tenant.last_cpi)
    tenant.last_cpi = tenant.cpi
    rate = 1 / min(max(tenant.readings, 1) + 1, RECENT)
    tenant.recent = value if math.isnan(last) else tenant.recent + rate * min(max(value - tenant.recent, -1), 1)
    deviation, far = value - tenant.usual, _far(tenant)
    if disturbed:
        tenant.usual += far / (3 * MEMORY) * (deviation > far)
        return
    tenant.readings = min(tenant.readings + 1, 2 * MEMORY)
    if tenant.readings == 1:
        tenant.usual, tenant.spread = value, FIRST_SPREAD
        return
    if deviation < -far and (tenant.readings < MEMORY / 2 or last < tenant.usual - far):
        tenant.usual += max(deviation, -1) / 2
    else:
        shifted = min(value, last) > tenant.usual + far / 2
        tenant.usual += min(max(deviation, -far), far) / min(tenant.readings, 2 * RECENT if shifted else MEMORY)
    step = min(math.sqrt(math.pi / 2) * abs(value - last), 2.5 * tenant.spread)
    tenant.spread = max(tenant.spread + (step - tenant.spread) / (tenant.readings + 2), LEAST_SPREAD)
