"""`gpumem doctor`."""

import re
import shutil
import signal

import pytest

from gpu_count import count_real_gpus
from harness import (
    BUILD,
    GPUMEM,
    REAL_DRIVER,
    SHIM,
    SIM,
    SOURCES,
    MiB,
    assert_refused,
    driver_folder,
    execute,
    existing,
    output_of,
    start,
    state_of,
    wait_until,
)

ROUTES = ["Linking", "dlsym", "Resolver", "CUDA runtime"]


class Diagnosis:
    def __init__(self, *options, command=(GPUMEM,), **execute_options):
        result = execute(*command, "doctor", *options, **execute_options)
        assert result.stderr == ""
        self.status = result.returncode
        self.text = re.sub(r"\n {3,}", " ", result.stdout)
        self.rows = {
            m[1].strip(): (m[2], m[3]) for m in re.finditer(r"\n  (.{15})(\w+) +(.*)", self.text)
        }
        self.conclusion = " ".join(self.text.split("\n\n")[-1].split())

    def verdicts(self):
        return [self.rows[route][0] for route in ROUTES]

    def says(self, subject, verdict, *phrases):
        assert self.rows[subject][0] == verdict, self.text
        for phrase in phrases:
            assert str(phrase) in self.rows[subject][1]


@pytest.fixture(scope="module")
def pushy_tool(tmp_path_factory):
    library = tmp_path_factory.mktemp("tool") / "libpushy.so"
    output_of("cc", "-shared", "-fPIC", "-o", library, SOURCES / "pushy_tool.c")
    return library


@pytest.fixture
def no_gpu():
    if count_real_gpus() > 0:
        pytest.skip("it needs a machine without a GPU")


def test_every_byte_is_seen_by_every_route_and_nothing_is_left_behind(gpu, tmp_path):
    options = ["--simulate", "t4"] if gpu.simulated else []
    doctor = Diagnosis(*options, cwd=tmp_path, env={"TMPDIR": tmp_path, "HOME": tmp_path})
    assert doctor.status == 0, doctor.text
    assert list(tmp_path.iterdir()) == []
    everything = f"{15 * MiB + 300_001 + 500_003:,} bytes"
    for route in ROUTES[:3]:
        doctor.says(
            route, "seen", everything, "plain, async, pool, virtual, managed, pinned, launch"
        )
    if gpu.simulated:
        doctor.says("CUDA runtime", "seen", "plain, async, pool, managed, pinned, launch")
        assert doctor.conclusion == "Every byte was seen on a simulated t4. No GPU was tested."
    else:
        assert doctor.conclusion.startswith("Every byte was seen on GPU:0 (")
        assert "simulated" not in doctor.text


def test_nvidias_driver_without_a_gpu_is_told_apart_from_a_tested_gpu(no_gpu):
    doctor = Diagnosis(env={"LD_LIBRARY_PATH": existing(REAL_DRIVER).parent})
    doctor.says("Driver", "ok", REAL_DRIVER, "for CUDA 13.")
    doctor.says("GPU", "missing", "finds no GPU", "--simulate")
    assert "There is no GPU to test. Self-test on a simulated h100" in doctor.text
    assert (doctor.status, doctor.verdicts()) == (0, ["seen"] * 4)
    assert doctor.conclusion.endswith("No GPU was tested.")


def test_the_simulator_on_the_search_path_is_not_taken_for_a_gpu():
    doctor = Diagnosis(env={"LD_LIBRARY_PATH": SIM, "GPUMEM_SIMULATE": "t4"})
    doctor.says("Driver", "warning", "gpumem's simulator")
    doctor.says("GPU", "missing")
    assert doctor.conclusion.endswith("No GPU was tested.")


def test_what_a_driver_lacks_is_skipped(tmp_path):
    doctor = Diagnosis(env={"LD_LIBRARY_PATH": driver_folder(tmp_path, "bare")})
    doctor.says("Linking", "seen", f"{MiB:,} bytes: plain, launch.", "no cuMemAllocManaged")
    assert doctor.rows["dlsym"] == doctor.rows["Linking"]
    doctor.says("Resolver", "skipped", "no cuGetProcAddress")
    doctor.says("CUDA runtime", "skipped")
    assert doctor.status == 0
    assert doctor.conclusion == "Every byte was seen on GPU:0, in the steps that were not skipped."


def test_calls_that_another_tool_hides_are_missed_and_named(pushy_tool):
    doctor = Diagnosis("--simulate", "t4", env={"LD_PRELOAD": pushy_tool, "PUSHY_TOOL": "first"})
    doctor.says("Other tools", "warning", pushy_tool)
    short = f"Device peak: {13 * MiB:,}, not {15 * MiB:,} (missed: async)"
    doctor.says("Linking", "MISSED", short, "Managed peak: 0, not 300,001")
    assert doctor.status == 1
    assert doctor.conclusion.startswith("Bytes were missed")


@pytest.mark.parametrize(
    "how, verdict, phrase",
    [("alone", "MISSED", "Device peak: 0,"), ("crash", "FAILED", "signal 6")],
)
def test_a_probe_that_loses_the_shim_or_crashes_does_not_pass(pushy_tool, how, verdict, phrase):
    doctor = Diagnosis("--simulate", "t4", env={"LD_PRELOAD": pushy_tool, "PUSHY_TOOL": how})
    for route in ROUTES:
        doctor.says(route, verdict, phrase)
    assert doctor.status == 1
    assert "Every byte" not in doctor.text


def test_what_is_missing_is_named_with_its_cost(tmp_path):
    for library in ["libcuda.so.1", "libunwind.so.8", "libnvidia-ml.so.1"]:
        (tmp_path / library).write_text("not a library")
    foreign = {"NVTX_INJECTION64_PATH": "/opt/libother.so", "TMPDIR": tmp_path / "nowhere"}
    doctor = Diagnosis(env={"LD_LIBRARY_PATH": tmp_path, **foreign})
    doctor.says("Driver", "missing", "libcuda.so.1", "Install NVIDIA's driver")
    if output_of("uname", "-m") == "x86_64\n":
        doctor.says("libunwind", "missing", "slower backtrace")
    doctor.says("NVML", "missing", "nvidia-smi")
    doctor.says("Temp folder", "missing", tmp_path / "nowhere", "Set TMPDIR")
    doctor.says("Other tools", "warning", "/opt/libother.so", "scopes")
    assert doctor.status == 0


def test_a_full_dev_shm_is_named_and_costs_no_byte():
    mount = [
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"',
        "-",
    ]
    if not shutil.which("unshare") or execute(*mount, "true").returncode != 0:
        pytest.skip("it needs a mount namespace of its own")
    doctor = Diagnosis("--simulate", "t4", command=[*mount, GPUMEM])
    doctor.says("Shared memory", "missing", "No space left", "top and metrics", "--shm-size")
    assert doctor.status == 0


def test_an_enclosing_runs_settings_do_not_reach_the_probe(tmp_path):
    outer = {"LD_PRELOAD": SHIM, "GPUMEM_OUTPUT": tmp_path / "outer", "GPUMEM_MAX_CAPTURE": "junk"}
    doctor = Diagnosis("--simulate", "t4", env=outer)
    doctor.says("Other tools", "ok")
    assert (doctor.status, list(tmp_path.iterdir())) == (0, [])


def test_ctrl_c_leaves_no_file_and_no_process(tmp_path, pushy_tool):
    note, temp = tmp_path / "pid", tmp_path / "temp"
    temp.mkdir()
    env = {"LD_PRELOAD": pushy_tool, "PUSHY_TOOL": note, "TMPDIR": temp}
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    doctor = start(GPUMEM, "doctor", "--simulate", "t4", env=env, **default)
    wait_until(lambda: note.exists() and note.read_text())
    doctor.send_signal(signal.SIGINT)
    doctor.communicate()
    assert doctor.returncode == -signal.SIGINT
    assert (list(temp.iterdir()), state_of(int(note.read_text()))) == ([], None)


def test_an_installed_copy_has_its_probe_and_explains_a_missing_simulator(tmp_path, no_gpu):
    meson = shutil.which("meson") or pytest.skip("meson is not in PATH")
    output_of(meson, "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "my tools")
    [command] = tmp_path.rglob("bin/gpumem")
    doctor = Diagnosis(command=[command])
    assert doctor.verdicts() == ["seen"] * 4
    assert str(BUILD) not in doctor.text

    shutil.rmtree(*tmp_path.rglob("gpumem/sim"))
    doctor = Diagnosis(command=[command])
    doctor.says("Simulator", "missing", "install gpumem again")
    assert (doctor.status, doctor.verdicts()) == (1, ["FAILED"] * 4)


def test_the_probe_has_no_path_to_the_simulator():
    def dynamic_section(name):
        return output_of("readelf", "-d", BUILD / "analyzer/doctor" / name)

    linked, loading = dynamic_section("gpumem-probe-linked"), dynamic_section("gpumem-probe")
    assert "[libcuda.so.1]" in linked and "libcuda" not in loading
    assert "PATH" not in linked + loading


def test_an_unknown_gpu_is_bad_usage():
    assert_refused(execute(GPUMEM, "doctor", "--simulate", "voodoo"), 2, "voodoo")
