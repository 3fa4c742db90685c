"""NVIDIA's own libraries, which need a real GPU."""

from harness import MiB


def test_cublas_is_seen_through_its_own_runtime(gpu):
    run = gpu.profile(gpu.build("cublas_gemm.cu", "-lcublas"))
    [device] = run.sound()["devices"]
    element, taken_by_cublas = run.stdout.split()
    assert element == "1024"
    assert device["launches"] >= 1
    # The card's own figure also has cuBLAS's code and the driver's rounding in it.
    assert 8 * MiB < device["peak"] <= 8 * MiB + int(taken_by_cublas) + 2 * MiB
