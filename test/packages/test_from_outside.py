"""CMake, man, the shells and Jupyter find what each way of installing has put in place."""

import json

import pytest

import outside
from harness import DEPS, FRAMEWORKS, ROOT, existing, output_of

ROUTES = ["wheel", "user", "target", "tarball", "meson"]


def test_the_manuals_project_passes_and_then_fails_on_a_planted_regression(installed, tmp_path):
    project = outside.Project(installed("tarball").prefix, tmp_path)
    heat = (ROOT / "examples/heat.cu").read_text()
    (project.source / "heat.cu").write_text(heat)
    options = [f"-DCMAKE_CUDA_COMPILER={DEPS}/cuda13/bin/nvcc", "-DCMAKE_CUDA_ARCHITECTURES=90"]
    options += ["-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-DGPUMEM_SIMULATE=h100"]
    result = project.configure(outside.manuals_project(), *options)
    assert result.returncode == 0, result.stderr
    project.make()
    result = project.test()
    assert result.returncode == 0 and "100% tests passed" in result.stdout, result.stdout

    (project.source / "heat.cu").write_text(heat.replace("kGridBytes / 4", "kGridBytes / 2"))
    project.make()
    result = project.test()
    assert result.returncode != 0
    assert "FAILED: GPU:0 peak is 640 MiB, over its limit of 576 MiB" in result.stdout


@pytest.mark.parametrize("route", ROUTES)
def test_cmake_finds_the_header_and_the_command(installed, route, tmp_path):
    prefix = installed(route).prefix
    result = outside.Project(prefix, tmp_path).configure("""
        cmake_minimum_required(VERSION 3.18)
        project(p NONE)
        find_package(gpumem REQUIRED)
        get_target_property(headers gpumem::gpumem INTERFACE_INCLUDE_DIRECTORIES)
        get_target_property(command gpumem::command LOCATION)
        message("${headers}\n${command}")
    """)
    assert result.stderr.splitlines() == [f"{prefix}/include", f"{prefix}/bin/gpumem"]


@pytest.mark.parametrize("route", ROUTES)
def test_man_finds_the_pages(installed, route):
    prefix = installed(route).prefix
    assert "gpumem-check(1)" in outside.manual(prefix, "gpumem")
    # The packages' CLI11 is not the system's, and they have to agree.
    for page in (installed("meson").prefix / "share/man/man1").iterdir():
        assert (
            prefix / "share/man/man1" / page.name
        ).read_text().lower() == page.read_text().lower()


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
@pytest.mark.parametrize("route", ["wheel", "tarball"])
def test_the_shells_find_the_completion(installed, route, name, tmp_path):
    (tmp_path / "work").mkdir()
    shell = outside.Shell(name, installed(route).prefix, tmp_path / "work")
    try:
        assert shell.complete("gpumem report --format ht")[-1] == "html"
        assert shell.complete("gpumem run --simulate rtx40")[-1] == "rtx4090"
    finally:
        shell.close()


def test_the_tarballs_kernel_brings_its_python_package(installed, tmp_path):
    gpumem = installed("tarball")
    python = existing(FRAMEWORKS / "notebook/bin/python")
    output_of(gpumem.command, "kernel", "--python", python, "--prefix", tmp_path)
    spec = json.loads((tmp_path / "share/jupyter/kernels/gpumem/kernel.json").read_text())
    start = spec["argv"][: spec["argv"].index("-m")]
    ask = "import gpumem._notebook; print(gpumem.is_profiled(), gpumem.__path__[0])"
    assert output_of(*start, "-c", ask) == f"True {gpumem.prefix}/share/gpumem/python/gpumem\n"
