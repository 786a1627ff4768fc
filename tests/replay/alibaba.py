"""Small traces in Alibaba's formats of 2017 and 2018, and ways to look at their records."""

from records.codes import EventType
from records.schema import AFTER_TRACE_US
from replay.trace import open_trace, read

AFTER = "after the trace"


TRACE_2018 = {
    "machine_meta": "m_1,500,7,2,96,100,USING\nm_1,0,7,,96,50,IMPORT_INSTALLING\n",
    "machine_usage": "m_1,310,40,90,,,43,33,101\nm_1,599.5,60,92,4,2,45,35,5\nm_1,600,10,80,,,1,1,-1\n",
    "container_meta": "c_1,m_1,0,app_1,started,400,800,2\nc_1,m_1,0,app_1,started,400,800,2\n"
    "c_1,m_1,700,app_9,started,800,800,4\nc_1,m_2,1000,app_1,started,800,800,4\nc_1,m_2,1100,app_1,stopped,800,800,4\n",
    "container_usage": "c_1,m_1,610,25,50,1.5,2,3,1,1,4\nc_1,m_1,20,50,100,1,,,1,1,4\nc_1,m_1,30,100,50,2,1,4,1,1,101\n"
    ",m_1,40,10,10,1.2,0,0,0,0,0\n",
    "batch_task": "M1,2,j_1,1,Terminated,100,450,50,0.5\nR2_1,1,j_1,1,Failed,460,470,100,0.25\n",
    "batch_instance": "ins_1,M1,j_1,1,Interupted,100,120,m_1,1,2,,,,\n"
    "ins_1,M1,j_1,1,Terminated,120,450,m_2,2,2,80,150,0.2,101\nins_2,R2_1,j_1,1,Failed,460,470,m_1,1,1,,,,\n",
}


TRACE_2017 = {
    "server_event": "0,1,add,,64,0.69,1\n900,1,softerror,agent_check,0,0,0\n950,1,harderror,,0,0,0\n",
    "server_usage": "600,1,26.5,30,57,17,18,19\n",
    "container_event": f"0,Create,3,1,16,0.04,0.03,{'|'.join(map(str, range(16)))},\n2000,Remove,3,1,16,0.04,0.03,,\n",
    "container_usage": "600,3,25,50,10,1,2,3,1.1,2,1.9,5\n650,9088,50,50,10,1,2,3,0,0,0,0\n",
    "batch_task": "-20,900,3,4,3,Terminated,50,0.008\n",
    "batch_instance": "700,800,3,4,1,Terminated,1,1,1.5,0.3,0.02,0.01\n650,0,3,4,1,Failed,1,1,,,,\n"
    "0,0,3,4,,Ready,0,0,,,,\n810,820,,,1,Terminated,1,1,1,1,0.1,0.1\n",
}


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def load(path):
    """Returns the records without their null fields, with `time` and `start` in the trace's seconds."""
    trace = open_trace(path)
    with read(trace) as ordered:
        rows = [row for batch in ordered.batches() for row in batch.to_pylist()]
    for row in rows:
        for name in ("time", "start"):
            if time_us := row.pop(f"{name}_us", None):
                row[name] = AFTER if time_us == AFTER_TRACE_US else (time_us - trace.zero_us) / 1e6
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def told(rows, kind, *names, **where):
    """Returns these fields of the matching records, with types by name and numbers rounded."""

    def shown(name, value):
        return EventType(value).name.lower() if name == "type" else round(value, 9) if type(value) is float else value

    chosen = [row for row in rows if row["kind"] == kind and where.items() <= row.items()]
    return [tuple(shown(name, row.get(name)) for name in names) for row in chosen]
