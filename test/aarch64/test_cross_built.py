"""The wheel and the tarball for AArch64."""

import re
import shutil

import pytest
from system import LIKE_GRACE, LIKE_JETSON, SYSTEM, cross
from test_contents import (  # noqa: F401 - they hold for these packages too
    LICENCES,
    binaries,
    test_no_symbol_is_newer_than_glibc_2_28,
    test_what_is_loaded_into_the_program_needs_only_glibc,
)

import installing
from harness import DEPS, PROGRAMS, ROOT, SOURCES, MiB, functions, output_of

DIST = ROOT / "dist/aarch64"
PYTHON = SYSTEM / "usr/bin/python3"


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball") / "my tools"
    folder.mkdir()
    [archive] = DIST.glob("gpumem-*-linux-aarch64.tar.gz")
    output_of("tar", "-xf", archive, "-C", folder, "--strip-components=1")
    return installing.Installation(folder, PYTHON, {"PYTHONPATH": folder / "share/gpumem/python"})


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """pip takes it only if its tag suits the platform."""
    folder = tmp_path_factory.mktemp("wheel") / "my tools"
    [file] = DIST.glob("*.whl")
    options = [
        "--no-index",
        "--no-deps",
        "--platform",
        "manylinux_2_28_aarch64",
        "--target",
        folder,
    ]
    output_of(DEPS / "venv/bin/python", "-m", "pip", "install", *options, file)
    return installing.Installation(folder, PYTHON, {"PYTHONPATH": folder})


@pytest.fixture(params=["wheel", "tarball"])
def gpumem(request):
    return request.getfixturevalue(request.param)


def test_each_file_is_for_aarch64_and_loads_with_64_kib_pages(gpumem):
    for binary in binaries(gpumem):
        headers = output_of("readelf", "-hlW", binary)
        assert re.search(r"Machine: +AArch64", headers), binary
        segments = re.findall(r"LOAD +(\w+) (\w+) .* (\w+)$", headers, re.M)
        assert segments
        for offset, address, alignment in ([int(n, 16) for n in one] for one in segments):
            assert (alignment % 65536, (address - offset) % 65536) == (0, 0), binary
        assert str(cross.fetch().folder) not in output_of("readelf", "-d", binary), binary


def test_each_carried_library_has_its_licence(gpumem):
    [folder] = gpumem.prefix.rglob("third-party")
    notice = (folder / "NOTICE").read_text()
    owners = {LICENCES[re.split("[-.]", path.name)[0]] for path in gpumem.private.glob("carried/*")}
    assert "elfutils" in owners
    for owner in [*owners, "cli11", "nlohmann_json", "rapidjson"]:
        assert sum(text.stat().st_size for text in (folder / owner).iterdir()) > 500
        assert f"\n{owner} " in notice


@pytest.mark.parametrize("machine", [LIKE_GRACE, LIKE_JETSON], ids=["grace", "jetson"])
def test_doctor_sees_every_route(gpumem, machine):
    text = " ".join(output_of(gpumem.command, "doctor", "--simulate", "h100", env=machine).split())
    for name in ["Linking", "dlsym", "Resolver", "CUDA runtime"]:
        assert f"{name} seen" in text
    assert "libunwind" not in text


def test_it_profiles_a_program_on_glibc_2_28(tarball, tmp_path, capture):
    env = {**LIKE_JETSON, "QEMU_LD_PREFIX": cross.fetch().sysroot}
    assert "version 2.28" in output_of(env["QEMU_LD_PREFIX"] / "lib64/libc.so.6", env=env)
    program = shutil.copy(PROGRAMS / "sites", tmp_path)
    [leak] = tarball.profile(capture, program, "leak", env=env)[1]["devices"][0]["leaks"]
    assert leak["bytes"] == 3 * MiB
    assert functions(leak)[:3] == ["solver::make_grid", "solver::Model<float>::load", "main"]


def test_the_python_api(gpumem, capture):
    code = "import driver_api, gpumem\nwith gpumem.scope('load'):\n    driver_api.allocate(700)"
    env = {"PYTHONPATH": f"{gpumem.env['PYTHONPATH']}:{SOURCES}"}
    _, report = gpumem.profile(capture, PYTHON, "-c", code, env=env)
    assert [(scope["name"], scope["peak"]) for scope in report["scopes"]] == [("load", 700)]
