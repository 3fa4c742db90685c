"""library_pools.py JOB [ARGUMENT...]: uses of CuPy's and RMM's pools.

It prints the library's own peak, and the line that was planted to hold most at that peak.
"""

import json
import sys
import threading

MiB = 1 << 20
told = {}


def planted(value):
    told["line"] = sys._getframe(1).f_lineno
    return value


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def cupy_peak(pool):
    """CuPy's pool keeps no peak, so this reads its count after each block of this thread."""
    import cupy

    class Peak(cupy.cuda.MemoryHook):
        name = "gpumem"

        def malloc_postprocess(self, **_):
            told["peak"] = max(told.get("peak", 0), pool.used_bytes())

    return Peak()


def cupy_arrays():
    """No hook of the program's, and blocks that one thread makes and another frees."""
    import cupy

    pool = cupy.get_default_memory_pool()
    cupy.empty(90 * MiB, "uint8")
    kept = [cupy.empty(size, "uint8") for size in (0, 1, 1000, 3 * MiB + 1, 7 * MiB)]
    on_a_thread(kept.pop)
    on_a_thread(lambda: kept.append(planted(cupy.empty(100 * MiB + 5, "uint8"))))
    with cupy.cuda.Stream():
        kept.append(cupy.empty(20 * MiB, "uint8"))
    told.update(peak=pool.used_bytes(), reserved=pool.total_bytes())
    told["hooks"] = len(cupy.cuda.memory_hook.get_memory_hooks())
    kept.clear()
    pool.free_all_blocks()


def cupy_work():
    import cupy

    with cupy_peak(cupy.get_default_memory_pool()):
        grid = planted(cupy.ones((3001, 3001), "float32"))
        for _ in range(3):
            part = cupy.sort(grid[:500].ravel() * 2)
            cupy.fft.fft(part[:100_001]).sum()


def cupy_growth():
    import cupy

    import gpumem

    kept = []
    for _ in range(10):
        with gpumem.scope("step"):
            cupy.empty(50 * MiB, "uint8")
            kept.append(planted(cupy.empty(MiB, "uint8")))


def cupy_failure(limit):
    import cupy

    cupy.get_default_memory_pool().set_limit(int(limit))
    kept = planted(cupy.empty(100 * MiB, "uint8"))
    cupy.empty(1 << 40, "uint8")
    return kept


def cupy_past_its_pool():
    import cupy

    kept = cupy.empty(MiB, "uint8")
    cupy.cuda.set_allocator(None)
    cupy.empty(100 * MiB, "uint8")
    return kept


def cupy_reporting_itself():
    import cupy
    from driver_api import hand_out, take_back

    class Reporter(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, mem_ptr, mem_size, **_):
            hand_out(mem_ptr, mem_size)

        def free_postprocess(self, mem_ptr, **_):
            take_back(mem_ptr)

    with Reporter():
        cupy.empty(8 * MiB, "uint8")
        kept = [planted(cupy.empty(5 * MiB, "uint8")), cupy.empty(2 * MiB, "uint8")]
        kept.append(cupy.empty(3 * MiB, "uint8"))
        told["peak"] = cupy.get_default_memory_pool().used_bytes()
        kept.clear()


def use_rmm(kind="pool"):
    import rmm

    mr = rmm.mr
    cuda = mr.CudaMemoryResource()
    make = {
        "pool": lambda: mr.PoolMemoryResource(cuda, 16 * MiB),
        "capped": lambda: mr.PoolMemoryResource(cuda, 16 * MiB, 256 * MiB),
        "async": lambda: mr.PoolMemoryResource(mr.CudaAsyncMemoryResource(), 16 * MiB),
        "managed": lambda: mr.PoolMemoryResource(mr.ManagedMemoryResource(), 16 * MiB),
        "arena": lambda: mr.ArenaMemoryResource(cuda, 256 * MiB),
        "bins": lambda: mr.BinningMemoryResource(mr.PoolMemoryResource(cuda, 16 * MiB), 10, 20),
        "two_pools": lambda: mr.PoolMemoryResource(mr.PoolMemoryResource(cuda, 16 * MiB), 8 * MiB),
        "no_pool": lambda: cuda,
    }
    counter = mr.StatisticsResourceAdaptor(make[kind]())
    mr.set_current_device_resource(counter)
    return lambda: counter.allocation_counts.peak_bytes


def rmm_buffers(kind):
    from rmm import DeviceBuffer

    peak = use_rmm(kind)
    DeviceBuffer(size=40 * MiB)
    kept = [DeviceBuffer(size=size) for size in (0, 1, 1000, 70_001, 3 * MiB + 1, 7 * MiB)]
    on_a_thread(kept.pop)
    on_a_thread(lambda: kept.append(planted(DeviceBuffer(size=100 * MiB + 5))))
    told["peak"] = peak()


def rmm_failure(kind, size):
    from rmm import DeviceBuffer

    use_rmm(kind)
    kept = planted(DeviceBuffer(size=100 * MiB))
    DeviceBuffer(size=int(size))
    return kept


def cudf_work():
    peak = use_rmm()
    import cudf
    import numpy

    table = planted(cudf.DataFrame({name: numpy.arange(2_000_001) for name in "abcd"}))
    table["e"] = table["a"] + table["b"]
    table["e"].astype("float32")
    told["peak"] = peak()


def cuml_work():
    peak = use_rmm()
    import cuml
    import cupy

    points = planted(cupy.ones((200_001, 50), "float32"))
    cuml.LinearRegression(algorithm="eig", copy_X=False).fit(points[:50_000], points[:50_000, 0])
    told["peak"] = peak()


def cupy_on_rmm(how):
    import cupy
    from rmm import DeviceBuffer
    from rmm.allocators.cupy import rmm_cupy_allocator

    peak = use_rmm()
    pool = cupy.cuda.MemoryPool(rmm_cupy_allocator)
    cupy.cuda.set_allocator(pool.malloc if how == "pool" else rmm_cupy_allocator)
    cupy.empty(60 * MiB, "uint8")
    kept = [cupy.empty(size, "uint8") for size in (1000, 3 * MiB)]
    kept += [DeviceBuffer(size=5 * MiB + 1)]
    kept += [planted(cupy.empty(100 * MiB, "uint8"))]
    # RMM counts what CuPy's pool holds, whether or not that has handed it out.
    told["peak"] = peak() - pool.free_bytes()
    kept.clear()
    pool.free_all_blocks()


def torch_on_rmm(how):
    import torch
    from rmm import DeviceBuffer
    from rmm.allocators.torch import rmm_torch_allocator

    def tensors():
        kept = [planted(torch.empty(100 * MiB, dtype=torch.uint8, device="cuda"))]
        kept += [DeviceBuffer(size=5 * MiB + 1)]
        # PyTorch's pool takes 20 MiB for the last, which are never all in use.
        return kept + [torch.empty(n, dtype=torch.uint8, device="cuda") for n in (9, 9, 2 * MiB)]

    peak = use_rmm()
    if how == "pool":
        pool = torch.cuda.MemPool(rmm_torch_allocator.allocator())
        with torch.cuda.use_mem_pool(pool):
            tensors()
        told["peak"] = peak() - torch.cuda.max_memory_reserved() + torch.cuda.max_memory_allocated()
    else:
        torch.cuda.memory.change_current_allocator(rmm_torch_allocator)
        tensors()
        told["peak"] = peak()


def side_by_side():
    import cupy
    import torch
    from rmm import DeviceBuffer

    peak = use_rmm()
    kept = [torch.empty(3 * MiB + 1, dtype=torch.uint8, device="cuda"), DeviceBuffer(size=70_001)]
    kept.append(planted(cupy.empty(100 * MiB + 5, "uint8")))
    others = torch.cuda.max_memory_allocated() + cupy.get_default_memory_pool().used_bytes()
    told["peak"] = peak() + others


try:
    globals()[sys.argv[1]](*sys.argv[2:])
finally:
    print(json.dumps(told))
