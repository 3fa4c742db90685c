"""What the end-to-end tests share: where things are, and how to run the product as a user does."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import inheritance
from gpu_count import count_real_gpus

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("GPUMEM_TEST_BUILD", "build")  # see scripts/test --aarch64
DEPS = ROOT / ".deps"
FRAMEWORKS = DEPS / "frameworks"
SOURCES = ROOT / "test/programs"
GPUMEM = Path(os.environ.get("GPUMEM_TEST_COMMAND", BUILD / "gpumem"))  # see scripts/sanitize
SHIM = BUILD / "shim/libgpumem.so"
SIM = BUILD / "sim"
# In the hardware bundle they lie where their RUNPATH cannot reach the simulator.
PROGRAMS = BUILD / "programs" if (BUILD / "programs").exists() else BUILD / "test/programs"
SCRIPT = PROGRAMS / "script"
PYTHON_PATH = {"PYTHONPATH": f"{ROOT / 'python'}:{SOURCES}"}
REAL_DRIVER = DEPS / "driver/cuda-compat/libcuda.so.1"
HARDWARE = bool(os.environ.get("GPUMEM_TEST_HARDWARE"))
MiB = 1 << 20
# Only a hang may take this long, however busy the machine is. Time on a GPU is dearer.
TIMEOUT = 120 if HARDWARE else 360
FIGURES = ["current", "peak", "allocations", "frees", "failed_allocations", "launches"]


def existing(path):
    if not path.exists():
        pytest.skip(f"{path} is missing; scripts/setup --tests provides it")
    return path


def environment(extra=None):
    kept = inheritance.variables(HARDWARE)
    return {**kept, **{name: str(value) for name, value in (extra or {}).items()}}


def bare_preload(capture=None, gpu="h100", **extra):
    """The variables for a bare LD_PRELOAD over the simulator."""
    output = {"GPUMEM_OUTPUT": capture} if capture else {}
    return {"LD_PRELOAD": SHIM, "LD_LIBRARY_PATH": SIM, "GPUMEM_SIMULATE": gpu, **output, **extra}


def words(command):
    return [word if isinstance(word, bytes) else str(word) for word in command]


def execute(*command, env=None, timeout=TIMEOUT, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        words(command),
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


def start(*command, env=None, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(words(command), env=environment(env), text=True, **{**pipes, **options})


def output_of(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def go_on(process):
    """Ends a `wait` of the script program."""
    process.stdin.write("\n")
    process.stdin.flush()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT / 4
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def state_of(pid):
    """R, S, T, Z and so on, or None once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return None


def shared_counters(pid):
    return list(Path("/dev/shm").glob(f"gpumem-*-{pid}-*"))


def assert_refused(result, status, *causes):
    """One clear line, and nothing else."""
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    [line] = result.stderr.splitlines()
    assert line.startswith("gpumem: ")
    for cause in causes:
        assert str(cause) in line


def closed(schema):
    """The schema lets later releases add fields; here a field that it lacks is a mistake."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return {**copy, "additionalProperties": False} if "required" in schema else copy


@functools.cache
def validator():
    import jsonschema

    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(closed(schema))


def parse_report(text):
    report = json.loads(text)
    # A GPU machine need not have jsonschema.
    if not HARDWARE:
        validator().validate(report)
    devices = report["devices"] + [d for process in report["processes"] for d in process["devices"]]
    for level in devices + [device["in_use"] for device in devices if device.get("in_use")]:
        if "at_peak" in level:
            held = sizes(level["at_peak"])
            assert (sum(held), held) == (level["peak"], sorted(held, reverse=True))
    return report


def report_of(*runs):
    return parse_report(output_of(GPUMEM, "report", *runs, "--format", "json"))


def figures(device):
    return [device[name] for name in FIGURES]


def by_device(report, name):
    return {device["device"]: device[name] for device in report["devices"]}


def kinds(report):
    """Without `no_nvml`, which a run over a fake driver gets only if it lasts long enough."""
    return [finding["kind"] for finding in report["findings"] if finding["kind"] != "no_nvml"]


def findings(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def sizes(sites):
    return [site["bytes"] for site in sites]


def functions(holder):
    """The names in its stack, without their parameters."""
    names = [frame["function"].replace("(anonymous namespace)::", "") for frame in holder["stack"]]
    return [name.partition("(")[0] for name in names]


def line_of(source, mark):
    """The line of a test program that ends with the comment `at: MARK`."""
    lines = (SOURCES / source).read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if line.endswith(f"// at: {mark}")]
    return number


def text_of(*runs):
    return output_of(GPUMEM, "report", *runs)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    capture: Path
    report: dict

    def sound(self):
        """The report, once it is known that the program succeeded and nothing was missed."""
        assert self.status == 0, self.stderr
        assert self.report["reasons"] == []
        return self.report


def profile(capture, *command, gpu="h100", options=(), **execute_options):
    """Runs under `gpumem run`; `gpu` is a profile to simulate, or None."""
    simulate = ["--simulate", gpu] if gpu else []
    result = execute(
        GPUMEM, "run", "-o", capture, *simulate, *options, "--", *command, **execute_options
    )
    assert (capture / "report.json").exists(), result.stderr
    report = parse_report((capture / "report.json").read_text())
    assert (report["simulated"] is not None) == bool(gpu)
    return Run(result.returncode, result.stdout, result.stderr, capture, report)


def profile_like(card):
    """The simulator's profile of a real card, from the card's name."""
    words = card.lower().replace("-", " ").split()
    for key in ["b200", "h200", "h100", "a100", "a10g", "a10", "l40s", "l4", "t4"]:
        if key in words:
            return "h100-pcie" if key == "h100" and "pcie" in words else key
    if "geforce" in words and words[-1] in ("3060", "3090", "4090", "5090"):
        return f"rtx{words[-1]}"
    pytest.skip(f"the simulator has no profile of the {card}")


def assert_matches_books(run):
    """Each process's figures equal the simulator's, which shares no code with the shim."""
    records = [json.loads(path.read_text()) for path in run.capture.glob("simulator-*.json")]
    books = {record["pid"]: record["books"] for record in records}
    processes = run.report["processes"]
    assert processes
    for process in processes:
        theirs = {d["uuid"]: figures(d) for d in books[process["pid"]]["devices"]}
        ours = dict.fromkeys(theirs, [0] * len(FIGURES))
        ours.update({device["uuid"]: figures(device) for device in process["devices"]})
        assert ours == theirs
    if len(processes) == 1:
        for whole, own in zip(run.report["devices"], processes[0]["devices"]):
            assert whole == {**own, "libraries": whole["libraries"]}
        for account in ("managed", "pinned", "imported"):
            assert run.report[account] == books[processes[0]["pid"]][account], account


@dataclass
class Gpu:
    """The simulator, or under `scripts/test --hardware` the machine's own GPUs."""

    simulated: bool
    folder: Path

    def need(self, devices):
        if not self.simulated and count_real_gpus() < devices:
            pytest.skip(f"it needs {devices} GPUs")

    def profile(self, *command, books=True, **options):
        gpu = "h100x2" if self.simulated else None
        run = profile(self.folder / "capture", *command, gpu=gpu, **options)
        if books and self.simulated and run.status == 0:
            assert_matches_books(run)
        return run

    def build(self, source, *options):
        target = [] if self.simulated else ["-arch=native"]
        return nvcc(self.folder, source, *target, *options)


def nvcc(folder, source, *options):
    installed = shutil.which("nvcc") if HARDWARE else None
    compiler = installed or existing(DEPS / "cuda13/bin/nvcc")
    program = folder / Path(source).stem
    output_of(compiler, "-std=c++17", *options, "-o", program, SOURCES / source)
    return program


def driver_folder(parent, variant):
    """A folder for LD_LIBRARY_PATH, with one variant of bare_driver.c as its libcuda.so.1."""
    folder = parent / f"{variant}-driver"
    folder.mkdir()
    (folder / "libcuda.so.1").symlink_to(PROGRAMS / f"lib{variant}_driver.so")
    return folder


def exports(library):
    """Each defined symbol, with its version if it has one."""
    lines = output_of("nm", "-D", "--defined-only", existing(library)).splitlines()
    return {line.split()[-1] for line in lines}
