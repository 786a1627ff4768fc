"""The columns of sacct that are read. A row is an allocation (a job, an array's task, a component) or a step of one."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from replay.formats.cells import whole
from replay.formats.layout import Column, Table, Values
from replay.formats.slurm import values as parsers
from replay.formats.slurm.values import DURATION, SIZE, TEXT, TIME, as_seconds, as_size, in_tres

_MEMORY = in_tres("mem", partial(as_size, plain_unit=1 << 20))
_CLOCK_CHANGE_S = 3600

COLUMNS = (
    Column("JobID", "sacct_id", parsers.ID, ("JobIDRaw",), required=True),
    Column("JobIDRaw", "raw_id", TEXT),
    Column("State", "state", parsers.STATE, required=True),
    Column("ExitCode", "exit_code", parsers.EXIT_CODE),
    Column("Cluster", "site", TEXT),
    Column("User", "username", TEXT, ("UID",)),
    Column("Account", "account", TEXT),
    Column("Partition", "partition", TEXT),
    Column("QOS", "qos", TEXT),
    Column("Priority", "sacct_priority", whole(0, 2**32)),
    Column("Submit", "submit", TIME),
    Column("Start", "start", TIME),
    Column("End", "finish", TIME),
    Column("End", "finish_text", TEXT),
    Column("Elapsed", "elapsed_s", DURATION, ("ElapsedRaw",)),
    Column("NodeList", "nodes", parsers.NODES),
    Column("ReqNodes", "node_count", SIZE, ("NNodes", "AllocNodes")),
    Column("ReqCPUS", "cpus_asked", SIZE),
    Column("ReqTRES", "tres_cpus_asked", in_tres("cpu", as_size)),
    Column("ReqTRES", "tres_memory_asked", _MEMORY),
    Column("ReqMem", "memory_asked", parsers.MEMORY_REQUEST),
    Column("AllocCPUS", "cpus_given", SIZE, ("NCPUS",)),
    Column("AllocTRES", "tres_cpus_given", in_tres("cpu", as_size)),
    Column("AllocTRES", "memory_given", _MEMORY),
    Column("NTasks", "processes", SIZE),
    Column("TotalCPU", "total_cpu_s", DURATION),
    Column("UserCPU", "user_cpu_s", DURATION),
    Column("SystemCPU", "system_cpu_s", DURATION),
    Column("AveCPU", "average_cpu_s", DURATION),
    Column("MaxRSS", "largest_rss", SIZE),
    Column("AveRSS", "average_rss", SIZE),
    Column("TRESUsageInTot", "summed_rss", in_tres("mem", as_size)),
    Column("TRESUsageInTot", "summed_cpu_s", in_tres("cpu", as_seconds)),
    Column("JobName", "sacct_name", TEXT, ("Name",)),
)

FREE_TEXT = (
    *("JobName", "Name", "Comment", "AdminComment", "SystemComment", "Constraints", "Extra", "Licenses"),
    *("SubmitLine", "WorkDir", "StdIn", "StdOut", "StdErr", "Container", "WCKey"),
)
"""Users choose these, so they can hold the separator, and sacct quotes nothing."""

_STATISTICS = [
    f"{statistic}{measure}{where}"
    for statistic in ("Ave", "Max", "Min")
    for measure in ("CPU", "CPUFreq", "DiskRead", "DiskWrite", "Pages", "RSS", "VMSize")
    for where in ("", "Node", "Task")
] + [
    f"TRESUsage{direction}{statistic}{where}"
    for direction in ("In", "Out")
    for statistic in ("Ave", "Max", "Min", "Tot")
    for where in ("", "Node", "Task")
]
_OTHERS = (
    *("AssocID", "BlockID", "ConsumedEnergy", "ConsumedEnergyRaw", "CPUTime", "CPUTimeRAW", "DBIndex", "Eligible"),
    *("DerivedExitCode", "FailedNode", "Flags", "GID", "Group", "Layout", "McsLabel", "Planned", "PlannedCPU"),
    *("PlannedCPURAW", "QOSRAW", "QOSREQ", "Reason", "ReqCPUFreq", "ReqCPUFreqGov", "ReqCPUFreqMax", "ReqCPUFreqMin"),
    *("Reservation", "ReservationId", "Reserved", "Restarts", "ResvCPU", "ResvCPURAW", "Suspended", "Timelimit"),
    *("TimelimitRaw", "WCKeyID", "AllocGRES", "ReqGRES", "SLUID"),
)


def _is_job(values: Values) -> pa.Array:
    return pc.struct_field(values["sacct_id"], "step").is_null()


def _has_no_time(values: Values) -> pa.Array:
    return pc.and_(_is_job(values), pc.coalesce(values["submit"], values["start"], values["finish"]).is_null())


def _is_over_at_no_time(values: Values) -> pa.Array:
    told = pc.and_(values["start"].is_valid(), values["elapsed_s"].is_valid())
    told = pc.or_(told, values["finish_text"].is_valid())
    return pc.and_(pc.and_(_is_job(values), pc.struct_field(values["state"], "outcome").is_valid()), pc.invert(told))


def _is_backwards(values: Values) -> pa.Array:
    length_s = pc.subtract(pc.struct_field(values["finish"], "seconds"), pc.struct_field(values["start"], "seconds"))
    placed = pc.not_equal(pc.struct_field(values["nodes"], "names"), "").fill_null(True)
    return pc.and_(pc.less(length_s, -_CLOCK_CHANGE_S), placed).fill_null(False)


SACCT = Table(
    "sacct",
    COLUMNS,
    {},
    {
        "the job is over, but has no End (sacct's --format must include Submit,Start,End)": _is_over_at_no_time,
        "the job has no time (sacct's --format must include Submit,Start,End)": _has_no_time,
        "its End is over an hour before its Start": _is_backwards,
    },
    unused=(*FREE_TEXT, *_STATISTICS, *_OTHERS, *(alias for column in COLUMNS for alias in column.aliases)),
    staged=True,
)
