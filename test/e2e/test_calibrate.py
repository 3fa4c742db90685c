"""gpumem calibrate, and a diff of a simulated run and one that seems real."""

import json
import sys

from harness import (
    GPUMEM,
    PYTHON_PATH,
    ROOT,
    SCRIPT,
    SIM,
    MiB,
    assert_refused,
    execute,
    output_of,
    profile,
)

CARD = [sys.executable, ROOT / "test/hardware/programs/card.py"]
# Like no built-in card, in any figure.
SECRET = {
    "name": 'Secret "Card": #1',
    "compute_capability": "8.7",
    "multiprocessors": 61,
    "threads_per_multiprocessor": 1280,
    "shared_memory": "132KiB",
    "l2_cache": "7MiB",
    "peer_access": False,
    "capacity": 33_333_333_504,
    "context": "371MiB",
    "cublas_handle": "22MiB",
    "cudnn_handle": "6MiB",
    "cusolver_handle": "38MiB",
    "cusparse_handle": "512KiB",
    "cudnn_workspace": "37%",
    "cufft_workspace": "250%",
    "cusolver_workspace": "133%",
}


def measured(path):
    found = json.loads(path.read_text())
    assert found.pop("schema") == "gpumem.profile/1"
    assert found.pop("note") == "Measured on the simulator, and not on a GPU."
    return found


def test_it_gives_back_a_profile_that_it_was_not_told_about(tmp_path):
    (tmp_path / "secret.json").write_text(json.dumps(SECRET))
    # The file is gone before calibrate starts, which takes the simulator for the machine's driver.
    line = f"rm secret.json && exec {GPUMEM} calibrate -o found.json"
    result = execute(GPUMEM, "run", "--simulate", "secret.jsonx2", "sh", "-c", line, cwd=tmp_path)
    assert (result.returncode, "WARNING" in result.stderr) == (0, False), result.stderr
    assert measured(tmp_path / "found.json") == SECRET

    output_of(GPUMEM, "calibrate", "--simulate", "found.jsonx2", "-o", "card.yaml", cwd=tmp_path)
    output_of(GPUMEM, "calibrate", "--simulate", "card.yamlx2", "-o", "again.json", cwd=tmp_path)
    assert measured(tmp_path / "again.json") == SECRET


def test_the_simulator_with_a_cards_profile_shows_that_card(gpu, tmp_path, record_property):
    simulate = ["--simulate", "l40s"] if gpu.simulated else []
    result = execute(GPUMEM, "calibrate", "-o", tmp_path / "card.yaml", *simulate)
    assert result.returncode == 0, result.stderr
    record_property("profile", (tmp_path / "card.yaml").read_text())
    record_property("said", result.stderr)
    real, ours = (
        json.loads(profile(tmp_path / name, *CARD, gpu=card, env=PYTHON_PATH).stdout)
        for name, card in [
            ("real", "l40s" if gpu.simulated else None),
            ("ours", tmp_path / "card.yaml"),
        ]
    )
    assert ours["capacity"] == real["capacity"]
    assert abs(ours["context"] - real["context"]) <= 16 * MiB
    # The multiprocessors, their threads and shared memory, and the compute capability.
    for number in ("16", "39", "81", "75", "76"):
        assert ours["attributes"][number] == real["attributes"][number]


def test_a_library_that_cannot_be_measured_is_named_and_left_out(tmp_path):
    # With the driver alone, cuBLAS and the others are missing or cannot start.
    env = {"LD_LIBRARY_PATH": SIM, "GPUMEM_SIMULATE": "t4", "CUDA_HOME": tmp_path}
    result = execute(GPUMEM, "calibrate", "-o", tmp_path / "card.json", env=env)
    assert result.returncode == 0, result.stderr
    found = measured(tmp_path / "card.json")
    assert (found["context"], "cublas_handle" in found) == ("105MiB", False)
    assert "WARNING: the simulator will still guess cublas_handle" in result.stderr


def test_without_a_gpu_it_says_so_and_keeps_the_old_profile(tmp_path):
    (card := tmp_path / "card.yaml").write_text("like: t4\n")
    env = {"LD_LIBRARY_PATH": SIM, "CUDA_VISIBLE_DEVICES": ""}
    assert_refused(execute(GPUMEM, "calibrate", "-o", card, env=env), 1, "no GPU to measure")
    assert_refused(execute(GPUMEM, "calibrate", "-o", card, "--simulate", card), 2, card)
    assert card.read_text() == "like: t4\n"


HANDLE = """
import ctypes, sys
from driver_api import allocate
allocate(1000)
assert ctypes.CDLL(None).cublasCreate_v2(ctypes.byref(ctypes.c_void_p())) == 0
allocate(2000)
allocate(int(sys.argv[1]))
"""


def as_if_real(capture, *command, gpu):
    profile(capture, *command, gpu=gpu, env=PYTHON_PATH).sound()
    for record in [*capture.glob("simulator-*"), *capture.glob("run-*")]:
        record.unlink()
    return capture


def test_a_diff_with_a_real_run_says_where_they_part(tmp_path):
    (program := tmp_path / "job.py").write_text(HANDLE)
    (card := tmp_path / "card.yaml").write_text("like: t4\ncapacity: 14GiB\ncublas_handle: 20MiB")
    ours = tmp_path / "ours"
    profile(ours, sys.executable, program, 3 * MiB, gpu="t4", env=PYTHON_PATH).sound()
    real = as_if_real(tmp_path / "real", sys.executable, program, 5 * MiB, gpu=card)

    diff = json.loads(output_of(GPUMEM, "diff", ours, real, "--format", "json"))
    parts = {part["what"]: tuple(part["bytes"].values()) for part in diff["devices"][0]["parts"]}
    assert parts.pop("context and loaded code")[0] == 105 * MiB
    assert parts == {
        "capacity": (15_835_660_288, 14 << 30),
        "cuBLAS": (8 * MiB, 20 * MiB),
        "the program and its pools": (3000 + 3 * MiB, 3000 + 5 * MiB),
    }
    text = output_of(GPUMEM, "diff", real, ours)
    assert "part after 2 requests: on the simulator the program gets 3 MiB in allocate" in text
    assert "job.py:7, and on the GPU it gets 5 MiB" in text


def test_a_diff_says_when_the_program_asks_the_same_or_stops_early(tmp_path):
    steps = [SCRIPT, "device", 0, "alloc", 100, "alloc", 200]
    ours = profile(tmp_path / "ours", *steps).capture
    same = as_if_real(tmp_path / "same", *steps, gpu="h100")
    longer = as_if_real(tmp_path / "longer", *steps, "alloc", 300, gpu="h100")
    assert "the same 2 requests in both runs" in output_of(GPUMEM, "diff", ours, same)
    assert "gets no more, and on the GPU it gets 300 B" in output_of(GPUMEM, "diff", ours, longer)
    assert "simulator" not in output_of(GPUMEM, "diff", same, longer)
