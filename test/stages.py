"""The hardware suite's pytest plugin: its stages, turns on the card, and the file of results."""

import fcntl
import json
import os
import shutil
import time
from fnmatch import fnmatch
from pathlib import Path

import pytest

# In the order in which they run. A test belongs to the first stage that has a pattern for it.
STAGES = {
    "first": [
        "*/test_doctor.py::*",
        "*::test_a_program_built_with_nvcc*",
        "*::test_each_model_equals_pytorchs_counters[[]mlp]",
    ],
    "calibrate": ["*/test_calibrate.py::*"],
    "driver": ["test/e2e/*"],
    "questions": ["test/hardware/*"],
    "likeness": ["*/test_likeness.py::*"],
    "frameworks": ["*"],
}
# These fill the card or measure what is free on it, so no other test may run beside them.
ALONE = [
    "*/test_calibrate.py::*",
    "*/test_card.py::*",
    "*/test_jax.py::*taken_up_front*",
    "*/test_jax_totals.py::test_growth_is_seen*",
    "*/test_tensorflow.py::*",
    "*::test_cublas_is_seen_through_its_own_runtime",
    "*::test_jaxs_pool_is_recognized_on_a_card_that_is_partly_taken*",
]
LARGEST_KEPT_FILE = 4 << 20


def matches(item, patterns):
    return any(fnmatch(item.nodeid, pattern) for pattern in patterns)


def stage_of(item):
    return next(stage for stage, patterns in STAGES.items() if matches(item, patterns))


def takes_the_gpu(item):
    """The fixture, and not a parameter of that name."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "gpu" in item.fixturenames and "gpu" not in parameters


def results_folder():
    return Path(os.environ["GPUMEM_TEST_HARDWARE"])


def pytest_addoption(parser):
    parser.addoption("--stage", action="append", choices=STAGES, help="run this stage alone")


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("stage") or STAGES
    kept = [item for item in items if takes_the_gpu(item) and stage_of(item) in chosen]
    items[:] = sorted(
        kept, key=lambda item: (list(STAGES).index(stage_of(item)), matches(item, ALONE))
    )


@pytest.fixture(autouse=True)
def turn_on_the_card(request):
    request.node.user_properties.append(("stage", stage_of(request.node)))
    with open(results_folder() / ".card", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if matches(request.node, ALONE) else fcntl.LOCK_SH)
        yield


def keep_files(item):
    """Its captures and scripts, without the programs that it built."""

    def unwanted(folder, names):
        paths = [Path(folder, name) for name in names]
        return [
            path.name
            for path in paths
            if not path.is_dir()
            and (
                not path.is_file()
                or os.access(path, os.X_OK)
                or path.stat().st_size > LARGEST_KEPT_FILE
            )
        ]

    folder = item.funcargs["tmp_path"]
    kept = results_folder() / "files" / f"{folder.name}-{folder.parent.name}"
    shutil.copytree(folder, kept, ignore=unwanted, dirs_exist_ok=True)
    return kept.name


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when != "call" and report.passed:
        return report
    result = {
        "test": item.nodeid,
        "outcome": report.outcome,
        "seconds": round(report.duration, 1),
        "ended": time.strftime("%FT%T"),
        **dict(item.user_properties),
    }
    if not report.passed:
        result["why"] = report.longreprtext
    if call.when == "call" and (report.failed or stage_of(item) in ("questions", "likeness")):
        result["files"] = keep_files(item)
    with open(results_folder() / "results.jsonl", "a") as results:
        fcntl.flock(results, fcntl.LOCK_EX)
        print(json.dumps(result), file=results)
    return report
