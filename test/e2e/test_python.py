"""The Python package, in a profiled process and in one that is not."""

import json
import shutil
import sys
import textwrap

import pytest

from harness import GPUMEM, PYTHON_PATH, ROOT, MiB, execute, findings, output_of, report_of, sizes

PRELUDE = "import gpumem, json, pytest\nfrom driver_api import *\n"


def python(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


@pytest.fixture
def profiled(gpu):
    def run(code, **options):
        return gpu.profile(*python(code), env=PYTHON_PATH, **options)

    return run


def scopes(report):
    return {scope["name"]: (scope["calls"], scope["peak"]) for scope in report["scopes"]}


def test_counters_and_a_reset(profiled):
    report = profiled("""
        assert gpumem.is_profiled()
        assert gpumem.get_memory_info("GPU:0") == {"current": 0, "peak": 0, "in_use": None}
        segment = allocate(1000)
        spike(5000)
        for name in ("GPU:0", "/device:gpu:0", "cuda:0", 0):
            assert gpumem.get_memory_info(name) == {"current": 1000, "peak": 6000, "in_use": None}
        hand_out(segment, 300)
        take_back(segment)
        hand_out(segment, 20)
        assert gpumem.get_memory_info(0)["in_use"] == {"current": 20, "peak": 300}
        gpumem.reset_memory_stats("GPU:0")
        assert gpumem.get_memory_info(0) == {
            "current": 1000, "peak": 1000, "in_use": {"current": 20, "peak": 20}}
        spike(1)
        gpumem.reset_memory_stats()
        assert gpumem.get_memory_info(0)["peak"] == 1000
        assert gpumem.get_memory_growth("GPU:0") is True
        assert gpumem.memory() == {
            "num_bytes": 1000, "num_bytes_in_gpu": 1000, "num_data_buffers": 1, "num_tensors": 1,
            "unreliable": False, "reasons": []}
    """).sound()
    assert report["devices"][0]["peak"] == 6000


def test_a_cpu_or_an_unknown_device_is_a_value_error(profiled):
    profiled("""
        for query in (gpumem.get_memory_info, gpumem.reset_memory_stats, gpumem.get_memory_growth):
            for name in ("CPU:0", "cpu", "GPU:99", "", "GPU:0\\0", "\\udcff", -1):
                with pytest.raises(ValueError, match="it has GPU:0"):
                    query(name)
        spike(1)
    """).sound()


def test_a_card_taken_up_front(record):
    code = "allocate(70 << 30)\nassert gpumem.get_memory_growth(0) is False"
    assert report_of(record(*python(code), env=PYTHON_PATH))["exit"]["code"] == 0


def test_the_placement_log_is_switched(profiled):
    run = profiled("""
        spike(111)
        gpumem.set_log_device_placement(True)
        allocate(222)
        gpumem.set_log_device_placement(False)
        spike(333)
    """)
    [line] = [line for line in run.stderr.splitlines() if line.startswith("Executing op")]
    assert "222" in line


def test_scopes_as_context_managers_and_decorators(profiled):
    report = profiled("""
        @gpumem.scope("forward")
        def forward(size):
            "Its own words."
            spike(size)
            return size

        @gpumem.scope
        def descend(depth):
            return descend(depth - 1) if depth else spike(1)

        with gpumem.scope("step"):
            assert forward(200) == 200
            with pytest.raises(KeyError), gpumem.scope("f\\u00fcr"):
                raise KeyError
        forward(30)
        descend(1)
        assert (forward.__name__, forward.__doc__) == ("forward", "Its own words.")
    """).sound()
    assert scopes(report) == {
        **{"step": (1, 200), "step/forward": (1, 200), "step/für": (1, 0), "forward": (1, 30)},
        **{"descend": (1, 1), "descend/descend": (1, 1)},
    }
    assert report["findings"] == []


def test_a_decorated_generator_or_coroutine_labels_only_its_own_work(profiled):
    report = profiled("""
        import asyncio

        @gpumem.scope("batches")
        def batches():
            allocate(1)
            try:
                assert (yield "first") == "sent"
                yield
            except KeyError:
                allocate(20)
            return "done"

        @gpumem.scope("serve")
        async def serve():
            await asyncio.sleep(0)
            return allocate(300) > 0

        async def other():
            allocate(4000)

        async def both():
            return await asyncio.gather(serve(), other())

        loader = batches()
        assert next(loader) == "first"
        allocate(50000)
        loader.send("sent")
        with pytest.raises(StopIteration, match="done"):
            loader.throw(KeyError)
        assert asyncio.run(both()) == [True, None]
    """).sound()
    held = {}
    for site in report["devices"][0]["leaks"]:
        held[site["scope"]] = held.get(site["scope"], 0) + site["bytes"]
    assert held == {"batches": 21, "serve": 300, None: 54000}


def test_tidy_and_keep(profiled):
    report = profiled("""
        import ctypes, types

        with gpumem.tidy("step") as left:
            spike(9000)
            allocate(7)
            address = allocate(100)
            assert gpumem.keep(address) == address
            gpumem.keep(ctypes.c_void_p(allocate(100)))
            gpumem.keep(types.SimpleNamespace(data_ptr=lambda a=allocate(100): a + 8))
            interface = {"data": (allocate(100), False)}
            gpumem.keep(types.SimpleNamespace(__cuda_array_interface__=interface))
            assert left.bytes is None
        assert (left.bytes, left.count) == (7, 1)
        for mistake in ("text", 1.5, None):
            with pytest.raises(TypeError):
                gpumem.keep(mistake)

        @gpumem.tidy
        def careless():
            allocate(20)

        careless()
    """).sound()
    assert sizes(report["devices"][0]["leaks"]) in ([20, 7], [27])
    assert ["careless" in f["message"] for f in findings(report, "untidy")].count(True) == 1


def test_without_gpumem_queries_say_how_to_start_and_scopes_do_nothing(tmp_path):
    code = """
        assert not gpumem.is_profiled()
        for query in (gpumem.get_memory_info, gpumem.reset_memory_stats, gpumem.get_memory_growth,
                      lambda _: gpumem.memory()):
            with pytest.raises(gpumem.NotProfiledError, match="gpumem run -- python"):
                query("GPU:0")
        gpumem.set_log_device_placement(True)
        with gpumem.scope("a"), gpumem.tidy("b") as left:
            assert gpumem.keep("anything") == "anything"
        assert left.bytes is None
        print(gpumem.scope("c")(gpumem.tidy(lambda n: n + 1))(1))
    """
    assert output_of(*python(code), env=PYTHON_PATH, cwd=tmp_path) == "2\n"
    assert list(tmp_path.iterdir()) == []


def test_load_report_reads_any_run(record, tmp_path):
    capture = record.script("alloc", MiB)
    output_of(GPUMEM, "report", capture, "--format", "yaml", "-o", tmp_path / "-saved.yaml")
    (tmp_path / "other.json").write_text("{}")
    code = f"""
        import pathlib
        with pytest.raises(FileNotFoundError):
            gpumem.load_report("none")
        with pytest.raises(ValueError, match="other.json is not a gpumem.report/1"):
            gpumem.load_report("other.json")
        runs = [pathlib.Path("{capture}"), "-saved.yaml"]
        print(json.dumps([gpumem.load_report(run) for run in runs]))
    """
    loaded = json.loads(output_of(*python(code), env=PYTHON_PATH, cwd=tmp_path))
    assert loaded == [json.loads((capture / "report.json").read_text())] * 2


def test_a_type_checker_knows_the_package(tmp_path):
    mypy = shutil.which("mypy") or pytest.skip("mypy is missing; scripts/setup --lint provides it")
    (tmp_path / "user.py").write_text(
        "import gpumem\n"
        "@gpumem.scope('a')\n"
        "@gpumem.tidy\n"
        "def work(size: int) -> int:\n"
        "    return gpumem.get_memory_info('GPU:0')['peak'] + gpumem.keep(size)\n"
        "work('many')\n"
        "gpumem.memory()['peak']\n"
    )
    result = execute(mypy, "--strict", "user.py", cwd=tmp_path, env={"MYPYPATH": ROOT / "python"})
    assert [line.split(":")[1] for line in result.stdout.splitlines() if "error:" in line] == [
        "6",
        "7",
    ]
