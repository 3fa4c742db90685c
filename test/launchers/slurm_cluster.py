"""A Slurm of two nodes with two GPUs each. Each slurmd has a host name of its own."""

import getpass
import os
import subprocess

from harness import execute, output_of, start, wait_until

NODES = ["node0", "node1"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
MpiDefault=none
GresTypes=gpu
KillWait=2
NodeName=node0 NodeHostname=node0 NodeAddr=127.0.0.1 Port=17000 CPUs=40 Gres=gpu:2
NodeName=node1 NodeHostname=node1 NodeAddr=127.0.0.1 Port=17001 CPUs=40 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"SLURM_CONF": folder / "slurm.conf"}
        self.daemons = []

    def start(self):
        folder = self.folder
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(user=getpass.getuser(), folder=folder)
        )
        # Slurm numbers the cards by their device files, and only looks that these exist.
        for number, device in enumerate(["/dev/null", "/dev/zero"]):
            (folder / f"nvidia{number}").symlink_to(device)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/nvidia[0-1]\n")
        (folder / "key").write_bytes(os.urandom(128))
        (folder / "key").chmod(0o600)
        files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed")]
        self.daemon("munged", "munged", "-F", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists)
        self.daemon("slurmctld", "slurmctld", "-D")
        for node in NODES:
            line = f"hostname {node} && exec slurmd -D -N {node}"
            self.daemon(node, "unshare", "--uts", "sh", "-c", line)
        wait_until(self.is_ready)

    def daemon(self, name, *command):
        with open(self.folder / f"{name}.log", "w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.daemons.append((name, start(*command, env=self.env, **streams)))

    def is_ready(self):
        for name, daemon in self.daemons:
            assert daemon.poll() is None, (self.folder / f"{name}.log").read_text()
        return self.run("sinfo", "-hNo", "%t").stdout.split() == ["idle"] * len(NODES)

    def stop(self):
        for _, daemon in reversed(self.daemons):
            daemon.terminate()
            daemon.wait()

    def run(self, *command, **options):
        return execute(*command, env=self.env, **options)

    def output(self, *command, **options):
        return output_of(*command, env=self.env, **options).strip()

    def submit(self, folder, script, *options):
        """Gives the job's id. It runs in that folder."""
        (folder / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        return self.output("sbatch", "--parsable", *options, "job.sh", cwd=folder)

    def wait_for(self, job):
        """Gives the state in which each of its tasks ended."""
        wait_until(lambda: not self.output("squeue", "-h", "-j", job))
        return self.output("squeue", "-hr", "-t", "all", "-j", job, "-o", "%T").split()
