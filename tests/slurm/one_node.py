"""A real one-node Slurm from Debian's packages, in a folder and a network namespace of its own. It needs root."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from foreshock.services.child import child_process
from tests.sites import until

PROGRAMS = ("munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd", "sacct", "unshare", "nsenter", "ip")
CLIENTS = ("sacct", "sacctmgr", "sstat", "sbatch", "scancel", "scontrol", "sinfo", "squeue")
PATH = f"{os.environ['PATH']}:/usr/sbin"

SLURM_CONF = """
ClusterName=rig
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.socket
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
DefMemPerCPU=100
NodeName=n01 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=4000
PartitionName=main Nodes=n01 Default=YES
"""
SLURMDBD_CONF = """
DbdHost={host}
DbdAddr=127.0.0.1
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoInAddrAny
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""


def missing():
    return [name for name in PROGRAMS if not shutil.which(name, path=PATH)] + ["root"] * bool(os.geteuid())


class OneNode(ExitStack):
    """`bin` holds Slurm's commands, wrapped so that they reach this Slurm and no other."""

    def __init__(self, folder: Path):
        super().__init__()
        self.folder, self.bin = folder, folder / "bin"
        self._accounting = self.enter_context(ExitStack())

    def start(self):
        folder = self.folder
        holder = self.enter_context(child_process(["unshare", "--net", "sleep", "infinity"]))
        until(lambda: not Path(f"/proc/{holder.pid}/ns/net").samefile("/proc/self/ns/net"), "the namespace")
        self._inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]
        self._configure()
        self._run("ip", "link", "set", "lo", "up")
        self._run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or getaddrinfo believes there is no IPv4
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        self._serve(self, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        data = ["--no-defaults", f"--datadir={folder}/db", "--user=root"]
        self._run("mariadb-install-db", *data, "--auth-root-authentication-method=normal", "--skip-test-db")
        self._serve(self, "mariadbd", *data, f"--socket={folder}/db.socket", "--bind-address=127.0.0.1")
        until((folder / "db.socket").exists, "MariaDB")
        self.start_accounting()
        self._serve(self, "slurmctld", "-D")
        self._serve(self, "slurmd", "-D", "-N", "n01")
        until(lambda: self.call("sinfo", "-h", "-o", "%t", check=False) == "idle", "the node")
        return self

    def start_accounting(self):
        self._serve(self._accounting, "slurmdbd", "-D")
        until(lambda: self.call("sacctmgr", "-n", "list", "qos", check=False), "slurmdbd")

    def stop_accounting(self):
        self._accounting.close()

    def call(self, client, *arguments, check=True):
        done = subprocess.run([self.bin / client, *arguments], capture_output=True, text=True, cwd=self.folder)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def submit(self, script, *options):
        return self.call("sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script)

    def _configure(self):
        for name, text in (("slurm.conf", SLURM_CONF), ("slurmdbd.conf", SLURMDBD_CONF)):
            (self.folder / name).write_text(text.format(folder=self.folder, host=socket.gethostname().split(".")[0]))
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        for name in ("slurmdbd.conf", "munge.key"):
            (self.folder / name).chmod(0o600)
        for name in ("bin", "state", "spool"):
            (self.folder / name).mkdir()
        for client in CLIENTS:
            (self.bin / client).write_text(f'#!/bin/sh\nexec {" ".join(self._inside)} {shutil.which(client)} "$@"\n')
            (self.bin / client).chmod(0o755)

    def _run(self, program, *arguments):
        subprocess.run([*self._inside, shutil.which(program, path=PATH), *arguments], check=True, capture_output=True)

    def _serve(self, stack, program, *arguments):
        log = self.enter_context((self.folder / f"{program}.log").open("a"))
        command = [*self._inside, shutil.which(program, path=PATH), *arguments]
        stack.enter_context(child_process(command, grace_s=10, stdout=log, stderr=log, cwd=self.folder))
