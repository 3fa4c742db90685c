"""find_package(gpumem), from a project outside the checkout."""

import json
import re

import pytest

import outside
from harness import DEPS, GPUMEM, SIM, MiB, output_of

START = """
cmake_minimum_required(VERSION 3.18)
project(solver %s)
find_package(gpumem REQUIRED)
enable_testing()
"""
SOLVER = """#include <cuda.h>
#include <gpumem/gpumem.h>
int main(void) {
  CUcontext context;
  CUdeviceptr grid;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
  gpumem_scope_begin("solve");
  cuMemAlloc(&grid, %d);
  gpumem_scope_end();
  return cuMemFree(grid);
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return outside.meson_install(tmp_path_factory.mktemp("installed") / "my tools")


@pytest.fixture
def project(prefix, tmp_path):
    return outside.Project(prefix, tmp_path)


def outcomes(result):
    return dict(re.findall(r"#\d+: (\S+) \.+\W*(Passed|Failed)", result.stdout))


def test_the_tests_pass_and_then_fail_on_a_planted_regression(project):
    lists = f"""{START % "C"}
        gpumem_add_test(NAME limit COMMAND solver MAX_PEAK 8MiB MAX_LEAK 0)
        gpumem_add_test(NAME as/before COMMAND solver BASELINE memory.json)
        gpumem_add_test(NAME about COMMAND solver BASELINE memory.json TOLERANCE 1MiB)
        gpumem_add_test(NAME no_gpu COMMAND true MAX_PEAK 1GiB)
        add_executable(solver solver.c)
        target_include_directories(solver PRIVATE "{DEPS}/cuda13/include")
        target_link_libraries(solver PRIVATE gpumem::gpumem "{SIM}/libcuda.so.1")
    """
    (project.source / "solver.c").write_text(SOLVER % (8 * MiB))
    result = project.configure(lists, "-DGPUMEM_SIMULATE=t4", "-DCMAKE_BUILD_TYPE=Debug")
    assert (result.returncode, result.stderr) == (0, "")
    project.make()
    unasked = project.test("-R", "before", GPUMEM_UPDATE_BASELINE="0")
    assert outcomes(unasked) == {"as/before": "Failed"} and "--update-baseline" in unasked.stdout
    assert project.test("-R", "before", GPUMEM_UPDATE_BASELINE="1").returncode == 0
    baseline = (project.source / "memory.json").read_text()

    passing = {"limit": "Passed", "as/before": "Passed", "about": "Passed", "no_gpu": "Failed"}
    assert outcomes(project.test("-L", "gpumem", "-j4")) == passing
    capture = project.build / "gpumem-captures/limit"
    report = json.loads((capture / "report.json").read_text())
    assert report["simulated"]["gpu"] == "t4" and (capture / "report.html").exists()
    assert [(scope["name"], scope["peak"]) for scope in report["scopes"]] == [("solve", 8 * MiB)]

    (project.source / "solver.c").write_text(SOLVER % (8 * MiB + 1))
    project.make()
    result = project.test()
    assert outcomes(result) == {**passing, "limit": "Failed", "as/before": "Failed"}
    assert "solver.c:8" in result.stdout
    assert (project.source / "memory.json").read_text() == baseline


def test_each_word_reaches_the_command_as_it_was_written(project, prefix):
    lists = f"""{START % "NONE"}
        set(GPUMEM_SIMULATE t4)
        gpumem_add_test(NAME all COMMAND /bin/echo "" "a;b" "c d" [[${{x}}]] "]]" "[" --steps
            WORKING_DIRECTORY /tmp SIMULATE h100x2 MAX_PEAK "1.5 GiB" MAX_IN_USE 1g MAX_LEAK 0
            MAX_GROWTH 1k BUDGET budget.yaml WARMUP 2 STEPS 9 STRICT OPTIONS --accept "x y")
    """
    assert project.configure(lists).stderr == ""
    [test] = json.loads(project.test("--show-only=json-v1").stdout)["tests"]
    program, run, *words = test["command"]
    assert (program, run) == (str(prefix / "bin/gpumem"), "run")
    assert words[words.index("--max-peak") :] == [
        *["--max-peak", "1.5 GiB", "--max-in-use", "1g", "--max-leak", "0", "--max-growth", "1k"],
        *["--budget", str(project.source / "budget.yaml"), "--warmup", "2"],
        *["--simulate", "h100x2", "--steps", "9", "--strict", "--accept", "x y", "--"],
        *["/bin/echo", "", "a;b", "c d", "${x}", "]]", "[", "--steps"],
    ]
    assert {"name": "WORKING_DIRECTORY", "value": "/tmp"} in test["properties"]
    flags = {word for word in words if word.startswith("--")}
    assert flags <= set(re.findall(r"--[a-z-]*", output_of(GPUMEM, "run", "--help")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("NAME t COMMAND true", "t would judge no memory"),
        ("NAME t COMMAND true MAX_PAEK 1g", "t would judge no memory"),
        ("NAME t MAX_PAEK 1g COMMAND true MAX_LEAK 0", "'MAX_PAEK' is not one of"),
        ("NAME t COMMAND true MAX_PEAK ${unset} MAX_LEAK 0", "MAX_PEAK needs a value"),
        ('NAME t COMMAND true MAX_LEAK 0 MAX_PEAK ""', "MAX_PEAK needs a value"),
        ("NAME t COMMAND true MAX_PEAK 1g MAX_PEAK 2g", "MAX_PEAK is given twice"),
        ("NAME t MAX_PEAK 1g", "give a NAME and a COMMAND"),
    ],
)
def test_a_call_that_would_judge_less_than_it_says_is_refused(project, arguments, cause):
    result = project.configure(START % "NONE" + f"gpumem_add_test({arguments})")
    assert result.returncode != 0 and f"gpumem_add_test: {cause}" in result.stderr


def test_it_serves_for_its_own_version_and_earlier_ones(project):
    version = output_of(GPUMEM, "--version").split()[1]
    served = {"0.0.1": 1, f"{version} EXACT": 1, f"0...{version}": 1}
    served |= {"99": 0, "0.0.1 EXACT": 0, f"0...<{version}": 0, "0...0.0.9": 0}
    lists = "cmake_minimum_required(VERSION 3.19)\nproject(p NONE)\n" + "".join(
        f"find_package(gpumem {asked} QUIET)\nmessage(${{gpumem_FOUND}})\n" for asked in served
    )
    assert dict(zip(served, map(int, project.configure(lists).stderr.split()))) == served
