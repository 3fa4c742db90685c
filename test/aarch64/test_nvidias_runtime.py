"""NVIDIA's own static runtime for AArch64, whose functions the simulator writes jumps over."""

import pytest
from system import HOME, LIKE_GRACE, LIKE_JETSON

from harness import DEPS, MiB, assert_matches_books, figures, functions, output_of, profile

SOURCE = """
#include <cuda_runtime_api.h>
int work(void) {
  void *kept, *freed;
  return cudaMalloc(&kept, 3 << 20) || cudaMalloc(&freed, 8 << 20) || cudaFree(freed);
}
int main(void) { return work() != 0; }
"""
ARCHIVES = {12: "cuda_runtime/lib/libcudart_static.a", 13: "cu13/lib/libcudart_static.a"}


@pytest.mark.parametrize("major", ARCHIVES)
@pytest.mark.parametrize("place", ["program", "library"])
def test_it_is_replaced(tmp_path, major, place):
    (tmp_path / "work.c").write_text(SOURCE)
    inputs = ["-g", f"-I{DEPS / f'cuda{major}/include'}", tmp_path / "work.c"]
    inputs += [HOME / "runtimes/nvidia" / ARCHIVES[major], "-lstdc++"]
    if place == "library":
        output_of("cc", "-shared", "-fPIC", *inputs, "-o", tmp_path / "libwork.so")
        inputs = [tmp_path / "libwork.so"]  # whose main is the program's
    output_of("cc", *inputs, "-o", tmp_path / "program")
    for number, machine in enumerate([LIKE_GRACE, LIKE_JETSON]):
        run = profile(tmp_path / f"capture{number}", tmp_path / "program", env=machine)
        [device] = run.sound()["devices"]
        assert figures(device) == [3 * MiB, 11 * MiB, 2, 1, 0, 0]
        assert functions(device["leaks"][0])[:2] == ["work", "main"]
        assert_matches_books(run)
