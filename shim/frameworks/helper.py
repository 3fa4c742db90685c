"""Tells the shim the names of PyTorch's modules, and which blocks are their parameters, gradients
and updater state. helper.cpp runs it within the program. It sets no hook and keeps nothing alive.
"""

from __future__ import annotations

import array
import collections
import functools
import gc
import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator
from ctypes import PYFUNCTYPE, c_char_p, c_size_t, c_uint32, c_void_p, py_object
from typing import Any

NAME_MODULES, LABEL_GRADIENTS, LABEL_UPDATER_STATE = 1, 2, 4
PARAMETERS, PARAMETER_GRADIENTS, UPDATER_STATE = 0, 1, 2

torch: Any = sys.modules["torch"]
Tensor: Any = torch.Tensor
NO_DISPATCH, STRIDED = Tensor.__torch_dispatch__, torch.strided
addresses: tuple[int, ...] = globals()["FUNCTIONS"]
give_name = PYFUNCTYPE(c_uint32, c_void_p, c_char_p)(addresses[0])
forget = PYFUNCTYPE(None, c_void_p, py_object)(addresses[1])
label_blocks = PYFUNCTYPE(None, c_void_p, c_size_t, c_uint32)(addresses[2])
tell = PYFUNCTYPE(None, c_char_p, c_char_p)(addresses[3])

# Each named module and its layer, by the module's id and in the order of their names.
layers: dict[int, tuple[weakref.ref[Any], int]] = {}
# The module at the top of each one's tree, likewise.
roots: dict[int, weakref.ref[Any]] = {}
optimizers: list[weakref.ref[Any]] = []
roots_named: collections.Counter[str] = collections.Counter()
# Classes whose instances are made for one call, and are not worth a search each time.
fleeting: collections.Counter[int] = collections.Counter()
main_model: weakref.ref[Any] | None = None
passes = updates = 0


def instances(*bases: type) -> list[Any]:
    classes, waiting = set(), list(bases)
    while waiting:
        classes.add(id(one := waiting.pop()))
        waiting += type.__subclasses__(one)
    # Filled, searched and emptied in one call with no bytecode, so that no other thread runs while
    # every object is held. The list holds itself too, and would otherwise keep them all alive.
    everything: list[Any] = []
    fill: Iterator[Any] = filter(None, map(everything.extend, map(gc.get_objects, [None])))
    search = itertools.compress(
        everything, map(classes.__contains__, map(id, map(type, everything)))
    )
    empty: Iterator[Any] = filter(None, map(list.clear, [everything]))
    return list(itertools.chain(fill, search, empty))


def held(module: Any, table: str) -> list[tuple[str, Any]]:
    entries = vars(module).get(table, {}).items()
    return [(name, value) for name, value in list(entries) if value is not None]


def tree(module: Any, name: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(module) not in seen:
        seen.add(id(module))
        yield name, module
        for key, child in held(module, "_modules"):
            yield from tree(child, f"{name}.{key}" if name else key, seen)


def name_tree(root: Any) -> None:
    """The first model with parameters has plain names; any other's begin with its class."""
    global main_model
    named = list(tree(root, "", set()))
    tensors = [tensor for _, module in named for _, tensor in held(module, "_parameters")]
    title = prefix = type(root).__name__
    if tensors and id(root) not in layers:
        roots_named[title] += 1
        if roots_named[title] > 1:
            title = prefix = f"{title}#{roots_named[title]}"
    if tensors and (main_model is None or main_model() is root):
        main_model, prefix = weakref.ref(root), ""
        tell(b"dtype", str(max(tensors, key=torch.numel).dtype).rpartition(".")[2].encode())
    for name, module in named:
        if id(module) not in layers:
            path = ".".join(filter(None, [prefix, name])) or title
            layer = give_name(id(module), path.encode(errors="backslashreplace"))
            layers[id(module)] = weakref.ref(module, functools.partial(forget, id(module))), layer
            roots[id(module)] = weakref.ref(root)


def find_optimizers(found: Iterable[Any]) -> None:
    optimizers[:] = [weakref.ref(one) for one in found if isinstance(one, torch.optim.Optimizer)]
    if optimizers:
        tell(b"optimizer", b"")


def name_modules(unnamed: list[tuple[int, int]]) -> None:
    global passes, updates
    for key in [key for key, (module, _) in layers.items() if module() is None]:
        del layers[key], roots[key]
    unnamed = [(key, kind) for key, kind in unnamed if key not in layers and fleeting[kind] < 3]
    if not unnamed:
        return
    found = instances(torch.nn.Module, torch.optim.Optimizer)
    find_optimizers(found)
    modules = {id(one): one for one in found if isinstance(one, torch.nn.Module)}
    parents: dict[int, Any] = {}
    for module in modules.values():
        for _, child in held(module, "_modules"):
            parents.setdefault(id(child), module)
    for key, kind in unnamed:
        if key in layers:
            continue
        root, climbed = modules.get(key), set()
        while id(root) in parents and id(root) not in climbed:
            climbed.add(id(root))
            root = parents[id(root)]
        if root is not None:
            name_tree(root)
        if root is None or not any(held(m, "_parameters") for _, m in tree(root, "", set())):
            fleeting[kind] += 1
        else:
            passes = updates = 0


def parameters() -> list[tuple[Any, int]]:
    return [
        (tensor, layer)
        for reference, layer in list(layers.values())
        if (module := reference()) is not None and (own := vars(module).get("_parameters"))
        for tensor in list(own.values())
        if tensor is not None
    ]


def plain(tensor: Any) -> Any:
    """The tensor that has its memory, or None."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    # A subclass that dispatches for itself has no memory of its own.
    is_plain = isinstance(tensor, Tensor) and type(tensor).__torch_dispatch__ is NO_DISPATCH
    return tensor if is_plain else None


def block_of(tensor: Any) -> int:
    """The address of its storage on a GPU, or 0."""
    if type(tensor) is not Tensor and (tensor := plain(tensor)) is None:
        return 0
    if not tensor.is_cuda or tensor.layout is not STRIDED:
        return 0
    address: int = tensor.data_ptr()
    offset: int = address and tensor.storage_offset()
    return address - (offset and offset * tensor.element_size())


def label(tensors: Iterable[tuple[Any, int]], kind: int) -> None:
    """The shim reads each one's storage, in a fraction of the time that block_of() takes."""
    alive = []
    words: list[int] = []
    for tensor, layer in tensors:
        if type(tensor) is Tensor or (tensor := plain(tensor)) is not None:
            alive.append(tensor)
            words += tensor._cdata, layer
    packed = array.array("Q", words)
    label_blocks(*packed.buffer_info(), kind)


def updater_state() -> Iterator[tuple[Any, int]]:
    states = [one.state for one in (each() for each in optimizers) if one is not None]
    for tensor, layer in parameters():
        for state in (each.get(tensor) for each in states):
            for value in list(state.values()) if isinstance(state, dict) else []:
                yield from ((one, layer) for one in (value if type(value) is list else [value]))


def is_due(count: int) -> bool:
    """What lives long is looked at ever more rarely."""
    return count & (count - 1) == 0


def work(tasks: int, unnamed: list[tuple[int, int]]) -> None:
    global passes, updates
    if tasks & NAME_MODULES:
        known = len(layers)
        name_modules(unnamed)
        if len(layers) != known or passes == 0:
            label(parameters(), PARAMETERS)
    if tasks & LABEL_GRADIENTS:
        passes += 1
        if is_due(passes):
            label(parameters(), PARAMETERS)
        gradients = [(tensor.grad, layer) for tensor, layer in parameters() if tensor.is_leaf]
        label(gradients, PARAMETER_GRADIENTS)
    if tasks & LABEL_UPDATER_STATE:
        updates += 1
        if updates == 1 and not any(each() for each in optimizers):
            find_optimizers(instances(torch.optim.Optimizer))
        if is_due(updates):
            label(updater_state(), UPDATER_STATE)


def is_the_programs(error: Exception) -> bool:
    """Whether it came from other code than ours or PyTorch's, such as a signal's handler."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    name = trace.tb_frame.f_globals.get("__name__", "") if trace else ""
    return name.partition(".")[0] not in (__name__, "torch")


def tell_of(error: Exception, trouble: str) -> None:
    if is_the_programs(error):
        raise error
    tell(b"trouble", f"{trouble}: {type(error).__name__}".encode())


def handle(tasks: int, unnamed: int, count: int) -> None:
    words = list((c_size_t * count).from_address(unnamed)) if count else []
    try:
        with torch._C.DisableTorchFunction():
            work(tasks, list(zip(words[::2], words[1::2])))
    except Exception as error:
        tell_of(error, "some of its layers' tensors could not be looked at")
