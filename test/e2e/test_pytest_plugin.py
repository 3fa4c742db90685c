"""`pytest --gpumem`, started as a user starts it, with nothing preloaded."""

import json
import signal
import sys

import pytest

from harness import (
    GPUMEM,
    ROOT,
    execute,
    report_of,
    start,
    state_of,
    wait_until,
)
from suites import OPTIONS, PYTEST, SIMULATE, Suite


def as_named(outcomes):
    """Each test's name begins with how it should end."""
    words = {"ok": "PASSED", "over": "FAILED", "unknown": "FAILED", "bad": "ERROR", "x": "XFAIL"}
    return {name: words[name.split("_")[0]] for name in outcomes}


LIMITS = """
    import threading, unittest

    @pytest.fixture(scope="module")
    def model():
        return allocate(1 << 30)

    @mark.gpumem_max_peak("3 MiB")
    def test_ok_whatever_fixtures_hold(model):
        spike(3 << 20)

    @mark.gpumem_max_peak("3MiB")
    def test_over_by_a_byte():
        spike((3 << 20) + 1)

    @mark.gpumem_max_peak(100)
    def test_over_despite_a_reset():
        spike(101)
        gpumem.reset_memory_stats()

    @mark.gpumem_max_peak(100)
    @mark.gpumem_max_peak("1kB", device="cuda:1")
    def test_ok_on_each_device():
        spike(100)
        spike(1000, device=1)

    @mark.gpumem_max_leak
    def test_over_with_a_leak():
        allocate(7)

    @mark.gpumem_max_leak(6)
    @mark.parametrize("leak", [allocate, allocate_managed])
    def test_over_with_another_threads_leak(leak):
        thread = threading.Thread(target=leak, args=[7])
        thread.start()
        thread.join()

    @mark.gpumem_max_leak(0)
    def test_ok_with_garbage_and_what_is_kept():
        class Block:
            def __del__(self):
                free(self.address)

        block = Block()
        block.address, block.cycle = allocate(5), block
        gpumem.keep(allocate(9))

    @mark.gpumem_max_peak("1g")
    def test_unknown_without_gpu_use():
        pass

    @mark.xfail(strict=True)
    @mark.gpumem_max_peak(1)
    def test_x_is_an_ordinary_failure():
        spike(2)

    @mark.gpumem_max_peak("1,5 GiB")
    def test_bad_size():
        pass

    @mark.gpumem_max_leak(0, devise=1)
    def test_bad_argument():
        pass

    @mark.gpumem_max_peak(10)
    class TestClass(unittest.TestCase):
        def test_over_the_classes_limit(self):
            spike(11)

        @mark.gpumem_max_peak(11)
        def test_ok_by_its_own(self):
            spike(11)

        def test_ok_with_no_gpu_use(self):
            pass

    @mark.gpumem_max_peak("1g", device=0)
    class TestDevice:
        @mark.gpumem_max_peak(1)
        def test_over_its_own_though_the_class_names_the_device(self):
            spike(2)

    @mark.gpumem_max_peak("1g", device=7)
    class TestTypo:
        def test_unknown_device(self):
            spike(2)

    @mark.gpumem_max_peak(1)
    def test_unknown_with_a_tidy_scope_left_open():
        spike(2)
        gpumem.tidy().__enter__()
        spike(1)
"""


@pytest.mark.parametrize("workers", [0, 2])
def test_markers_and_the_summary(suite, workers):
    suite.write(LIMITS)
    outcomes = suite.run(*SIMULATE, "-n", workers, "--gpumem-top", 3, status=1)
    assert (len(outcomes), outcomes) == (18, as_named(outcomes))
    for said in [
        "GPU:0 peak was 3,145,729 bytes, which is 1 B over its limit of 3,145,728 bytes",
        "the test leaked 7 B",
        "cannot judge: the test allocated nothing",
        "'1,5 GiB' is not a size",
        "devise",
        "SIMULATED",
    ]:
        assert said in suite.output
    assert [(row[0], row[-2], row[-1].partition("::test_")[2]) for row in suite.table()] == [
        ("3.00", "GPU:0", "over_by_a_byte"),
        ("3", "GPU:0", "ok_whatever_fixtures_hold"),
        ("100", "GPU:0", "ok_on_each_device"),
        ("1000", "GPU:1", "ok_on_each_device"),
    ]


def test_it_needs_no_preload_on_any_gpu(gpu):
    suite = Suite(gpu.folder)
    suite.write("""
        @mark.gpumem_max_peak(500)
        @pytest.mark.parametrize("size", [500, 501])
        def test_size(size):
            spike(size)
    """)
    outcomes = suite.run("--gpumem", *SIMULATE * gpu.simulated, status=1)
    assert outcomes == {"size[500]": "PASSED", "size[501]": "FAILED"}


def test_a_pools_blocks(suite):
    suite.write("""
        @mark.gpumem_max_in_use("1g")
        def test_unknown_with_no_pool():
            spike(5)

        @mark.gpumem_max_in_use(300)
        @mark.gpumem_max_leak(0)
        def test_ok_though_the_segment_stays():
            hand_out(segment := allocate(1000), 300)
            take_back(segment)

        @mark.gpumem_max_in_use(300)
        def test_over_in_use():
            hand_out(allocate(1000), 301)
    """)
    outcomes = suite.run(*SIMULATE, status=1)
    assert (len(outcomes), outcomes) == (3, as_named(outcomes))


def test_without_the_option_it_does_nothing_but_say_so(suite):
    suite.write("""
        @mark.gpumem_max_peak(1)
        def test_ok():
            assert not gpumem.is_profiled()
    """)
    assert suite.run(status=0) == {"ok": "PASSED"}
    assert "without --gpumem" in suite.output


def test_it_starts_no_driver_and_runs_a_conftest_once(suite):
    (suite.folder / "conftest.py").write_text("print('loaded', file=open('loads', 'a'))")
    suite.write("""
        def test_ok():
            os.environ["CUDA_VISIBLE_DEVICES"] = "1"
            spike(5)
            with pytest.raises(ValueError):
                gpumem.get_memory_info("GPU:1")
    """)
    suite.run(*SIMULATE, "--gpumem-output", "kept", status=0)
    assert (suite.folder / "loads").read_text() == "loaded\n"
    [scope] = [s for s in report_of(suite.folder / "kept")["scopes"] if s["peak"]]
    assert (scope["name"], scope["peak"]) == ("test_it.py::test_ok", 5)


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-c", "import sys, pytest; sys.exit(10 + pytest.main(sys.argv[1:]))"],
        [
            GPUMEM,
            "run",
            "-o",
            "outer",
            "--simulate",
            "H100x2",
            "sh",
            "-c",
            '"$@"; exit 1$?',
            "-",
            *PYTEST,
        ],
    ],
    ids=["pytest.main", "profiled already"],
)
def test_other_ways_to_start_it(suite, command):
    suite.write("@mark.gpumem_max_peak(1)\ndef test_over():\n    spike(2)")
    assert suite.run(*SIMULATE, command=command, status=11) == {"over": "FAILED"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_whole_session(suite, number):
    suite.write("""
        def test_wait():
            import time
            print("pid", os.getpid(), flush=True)
            time.sleep(100)
    """)
    options = {"cwd": suite.folder, "env": suite.env, "start_new_session": True}
    outer = start(*PYTEST, *OPTIONS, *SIMULATE, "-s", **options)
    inner = next(int(line.split()[-1]) for line in outer.stdout if "pid " in line)
    outer.send_signal(number)
    outer.communicate(timeout=30)
    wait_until(lambda: state_of(inner) in (None, "Z"))
    assert outer.returncode == {signal.SIGINT: 2, signal.SIGTERM: 143}.get(number, -9)


@pytest.mark.parametrize("body", ["pass", "pytest.skip('no GPU')"])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_session_that_saw_no_gpu_does_not_pass(suite, body, workers):
    suite.write(f"pytestmark = mark.gpumem_max_peak(1)\ndef test_ok():\n    {body}")
    suite.run(*SIMULATE, "-n", workers, status=1)
    assert "cannot judge: no test allocated" in suite.output


def test_it_reads_sizes_as_the_command_does(record, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    from gpumem._sizes import parse_size

    capture = record.script("alloc", 1)
    typed = ["1", " 2 B", "1.5 GiB", "2GB", "2g", "3kb", "3Ki", ".5m", "7.", "0.1k", "1P", "1.0"]
    for size in [*typed, "1.5", "1,5g", "g", "1e3", "1ib", "1 k b", "\u0661", "."]:
        result = execute(GPUMEM, "check", capture, "--max-peak", size, "--format", "json")
        if size in typed:
            assert parse_size(size) == json.loads(result.stdout)["results"][0]["limit"]
            continue
        assert result.returncode == 2
        with pytest.raises(ValueError, match="not a size"):
            parse_size(size)
