"""Tells the shim which of the program's variables hold tensors, for --advise.

It runs none of the program's code and keeps nothing alive. A frame's variables are read where they
lie, since f_locals would make a copy that holds them.
"""

from __future__ import annotations

import _ctypes
import collections
import dis
import gc
import itertools
import os
import sys
import types
from collections.abc import Iterable, Iterator
from ctypes import PYFUNCTYPE, c_char_p, c_size_t, c_uint32, c_void_p, c_wchar_p, py_object
from ctypes import pythonapi as interpreter
from typing import Any, NamedTuple

INNER, OUTER, DEEP = 0, 1, 2
ASK_INNER, ASK_OUTER, ASK_OUTER_AT_NEW_PLACE, ASK_NAMES_FLOAT32 = 0, 1, 2, 3
IS_IN_EXCEPTION, IS_IN_MODEL, HAS_GRAPH = 1, 2, 4
# How deep a search goes, and how many objects it may visit.
SHALLOW, THOROUGH = (5, 20_000), (9, 300_000)
# A deep look is repeated once so many objects' worth of operators have run.
OBJECTS_PER_OPERATOR = 50
FEW = 8

helper: dict[str, Any] = globals()["HELPER"]
torch: Any = helper["torch"]
begin_look = PYFUNCTYPE(None, c_uint32, c_uint32)(helper["addresses"][5])
note_held = PYFUNCTYPE(None, c_void_p, c_char_p, c_size_t, c_uint32)(helper["addresses"][6])
# Native, so that torch.compile never sees a frame of ours.
gc.callbacks.append(PYFUNCTYPE(None, c_wchar_p, py_object)(helper["addresses"][7]))
attributes_of = PYFUNCTYPE(py_object, py_object, c_void_p)(("PyObject_GenericGetDict", interpreter))
object_at: Any = vars(_ctypes)["PyObj_FromPtr"]

PASSED_OVER = (type, types.ModuleType, types.FunctionType, str, bytes, int, float, type(None))
SEQUENCES = (list, tuple, collections.deque, set)
next_deep_look = 0


class Found(NamedTuple):
    path: str  # to the tensor
    whole: str  # to what has to be deleted to free it
    tensor: Any
    marks: int = 0


class Search:
    def __init__(self, limits: tuple[int, int]) -> None:
        self.depth, self.budget = limits
        self.enters_models = limits is THOROUGH
        self.known: dict[int, tuple[int, list[Found]]] = {}
        self.passed_over: dict[type, bool] = {}

    def within(self, value: Any, depth: int) -> list[Found]:
        self.budget -= 1
        kind = type(value)
        if (is_passed_over := self.passed_over.get(kind)) is None:
            is_passed_over = self.passed_over[kind] = issubclass(kind, PASSED_OVER)
        if is_passed_over:
            return []
        if issubclass(kind, torch.Tensor):
            local = attributes(value).get("_local_tensor") if kind is not torch.Tensor else None
            return [Found("", "", value if local is None else local)]
        searched, found = self.known.get(id(value), (0, []))
        if searched < depth and self.budget > 0:
            self.known[id(value)] = sys.maxsize, []
            found = self.enter(value, kind, depth - 1)
            self.known[id(value)] = depth, found
        return found

    def enter(self, value: Any, kind: type, depth: int) -> list[Found]:
        if issubclass(kind, (torch.nn.Module, torch.optim.Optimizer)):
            return self.in_model(value, depth) if self.enters_models else []
        if issubclass(kind, dict):
            fields = attributes(value) if kind is not dict else {}
            return self.among(dict.items(value), dict.__len__(value), depth, fields)
        if issubclass(kind, SEQUENCES):
            base: Any = next(one for one in SEQUENCES if issubclass(kind, one))
            return self.among(enumerate(base.__iter__(value)), base.__len__(value), depth, {})
        if issubclass(kind, BaseException):
            return self.in_exception(value, depth)
        if kind is types.CellType:
            return [one for held in gc.get_referents(value) for one in self.within(held, depth + 1)]
        fields = attributes(value)
        return self.among(fields.items(), len(fields), depth, fields)

    def among(self, items: Iterable[Any], count: int, depth: int, fields: Any) -> list[Found]:
        """A long row whose first items hold no tensor is taken to hold none."""
        found: list[Found] = []
        rest = iter(items)
        # Each copy is one call, in which no other thread can change the row.
        for part in (64 if not fields else count, max(self.budget, 0)):
            try:
                row = list(itertools.islice(rest, part))
            except RuntimeError:
                break
            for key, item in row:
                if inner := self.within(item, depth):
                    is_field = type(key) is str and key in fields
                    is_plain = count <= FEW and type(key) in (str, int)
                    step = f".{key}" if is_field else f"[{key!r}]" if is_plain else "[...]"
                    found += prefixed(step, inner)
            if not found:
                break
        return found

    def in_model(self, model: Any, depth: int) -> list[Found]:
        """Its weights and its state go only with the whole of it."""
        found: list[Found] = []
        for name, value in list(attributes(model).items()):
            if name in ("_parameters", "_buffers", "_modules") and isinstance(value, dict):
                for key, item in list(value.items()):
                    for one in prefixed(f".{key}", self.within(item, depth + 1)):
                        is_own = name != "_modules" or one.marks & IS_IN_MODEL
                        found.append(
                            Found(one.path, "", one.tensor, IS_IN_MODEL) if is_own else one
                        )
                        is_weight = name == "_parameters" and one.tensor.is_leaf
                        if is_weight and (gradient := one.tensor.grad) is not None:
                            found.append(Found(f"{one.path}.grad", "", gradient, IS_IN_MODEL))
            elif name in ("state", "param_groups"):
                inner = prefixed(f".{name}", self.within(value, 4))
                found += [Found(one.path, "", one.tensor, IS_IN_MODEL) for one in inner]
            else:
                found += prefixed(f".{name}", self.within(value, 3))
        return found

    def in_exception(self, error: BaseException, depth: int) -> list[Found]:
        held: list[Any] = [error.__context__, error.__cause__]
        trace = error.__traceback__
        while trace is not None:
            frame, trace = trace.tb_frame, trace.tb_next
            shared = (id(frame.f_globals), id(frame.f_builtins))
            held += [one for one in gc.get_referents(frame) if id(one) not in shared]
        inner = [one for value in held for one in self.within(value, max(depth, 3))]
        return [Found("", "", one.tensor, IS_IN_EXCEPTION) for one in inner]


def attributes(value: Any) -> dict[str, Any]:
    fields: dict[str, Any] = attributes_of(value, None) if type(value).__dictoffset__ else {}
    return fields


def prefixed(step: str, found: list[Found]) -> list[Found]:
    return [Found(step + path, step + whole, tensor, marks) for path, whole, tensor, marks in found]


# A function and its file, and a variable's name and value.
Root = tuple[str, str, str, Any]


def variables_of(code: types.CodeType, address: int) -> Iterator[Root]:
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):
        cells = tuple(name for name in cells if name not in code.co_varnames)
    names = code.co_varnames + cells + code.co_freevars
    function = getattr(code, "co_qualname", code.co_name)
    for name, word in zip(names, (c_size_t * len(names)).from_address(address)):
        # From 3.14 on, the low bits are tags, and both are set in what is no pointer.
        if word > 3 and word & 3 != 3:
            yield function, code.co_filename, name, object_at(word & ~3)


def other_roots() -> list[Root]:
    main = vars(sys.modules["__main__"])
    roots = [("<module>", "", name, value) for name, value in list(main.items())]
    errors = [("", sys.exc_info()[1]), ("sys.last_value", getattr(sys, "last_value", None))]
    return roots + [("", "", name, error) for name, error in errors]


def tell(reach: int, roots: list[Root], told: set[tuple[int, int]], evaluates: bool = False) -> int:
    """Gives how many objects it visited."""
    limits = THOROUGH if reach == DEEP else SHALLOW
    search = Search(limits)
    begin_look(reach, evaluates)
    for number, (function, file, name, value) in enumerate(roots):
        for path, whole, tensor, marks in search.within(value, search.depth):
            if not tensor.is_cuda or (number, id(tensor)) in told:
                continue
            told.add((number, id(tensor)))
            text = os.fsencode("\0".join([name + path, name + whole, function, file]))
            has_graph = HAS_GRAPH if tensor.requires_grad else 0
            note_held(tensor._cdata, text, len(text), marks | has_graph)
    return limits[1] - search.budget


def look_at(frames: list[tuple[Any, int, int]], question: int, operators: int) -> None:
    global next_deep_look
    calls = [at for at, (code, _, _) in enumerate(frames) if code.co_name == "_wrapped_call_impl"]
    inside = calls[-1] + 1 if calls else 0
    if question != ASK_INNER:
        roots = [root for code, _, at in frames[inside:] for root in variables_of(code, at)]
        roots += other_roots()
        told: set[tuple[int, int]] = set()
        tell(OUTER, roots, told)
        if question == ASK_OUTER_AT_NEW_PLACE or operators >= next_deep_look:
            next_deep_look = operators + tell(DEEP, roots, told) // OBJECTS_PER_OPERATOR
    if calls:
        roots = [
            root for code, _, at in reversed(frames[:inside]) for root in variables_of(code, at)
        ]
        tell(INNER, roots, set(), attributes(roots[0][3]).get("training") is False)


def names_float32(code: types.CodeType, offset: int) -> bool:
    starts = [start for start, _ in dis.findlinestarts(code)]
    first = max((start for start in starts if start <= offset), default=0)
    return any(
        first <= step.offset <= offset and step.argval in ("float", "float32")
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    )


def ask(question: int, address: int, count: int) -> int:
    # A collection that our own objects set off would free the program's cycles early.
    collects = gc.isenabled()
    gc.disable()
    try:
        operators, *words = (c_size_t * count).from_address(address)
        frames = list(zip(map(object_at, words[::3]), words[1::3], words[2::3]))
        if question == ASK_NAMES_FLOAT32:
            callers = [one for one in frames if not one[0].co_filename.endswith("nn/functional.py")]
            return any(names_float32(code, offset) for code, offset, _ in callers[:1])
        with torch._C.DisableTorchFunction():
            look_at(frames, question, operators)
    except Exception as error:
        helper["tell_of"](error, "some of its variables could not be looked at")
    finally:
        if collects:
            gc.enable()
    return 0
