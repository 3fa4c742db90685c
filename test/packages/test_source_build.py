"""A build from source that cannot go on says what to do."""

import sys

import installing
from harness import ROOT, execute


def failure_of_build(tmp_path, settings, headers=True, **env):
    """Calls the backend as pip does, with no conda-forge in reach."""
    for name in ("mirror", "gpumem"):
        (tmp_path / name).mkdir()
    for folder in installing.toolchain().parent.iterdir():
        if headers and folder.name.startswith(("cuda", "tools-")):
            (tmp_path / "gpumem" / folder.name).symlink_to(folder)
    env |= {"XDG_CACHE_HOME": tmp_path, "GPUMEM_CONDA_FORGE": tmp_path / "mirror"}
    code = f"import backend; backend.build_wheel({str(tmp_path)!r}, {settings!r})"
    result = execute(sys.executable, "-c", code, cwd=ROOT, env={"PYTHONPATH": "package", **env})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stdout + result.stderr


def test_without_conda_forge_it_turns_to_the_machine_and_names_what_that_lacks(tmp_path):
    text = failure_of_build(tmp_path, {}, PKG_CONFIG="false", CMAKE="false")
    assert f"cannot install from {tmp_path}/mirror" in text
    assert "building with this machine's C++20 compiler" in text
    advice = text.partition("Install these")[2].splitlines()[0].split()
    for package in ["libcli11-dev", "libdw-dev", "libevent-dev", "libfmt-dev", "libyaml-cpp-dev"]:
        assert package in advice


def test_a_portable_build_never_turns_to_the_machine(tmp_path):
    text = failure_of_build(tmp_path, {"toolchain": "portable"})
    assert "GPUMEM_CONDA_FORGE can name a mirror" in text
    assert "this machine's" not in text


def test_without_build_isolation_it_names_nvidias_packages(tmp_path):
    text = failure_of_build(tmp_path, {"toolchain": "system"}, headers=False)
    assert "pip install nvidia-cuda-cccl-cu12==" in text


def test_an_unknown_toolchain_is_refused(tmp_path):
    text = failure_of_build(tmp_path, {"toolchain": "clang"})
    assert text == "gpumem: toolchain=clang is not portable, system or aarch64\n"
