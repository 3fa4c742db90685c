"""Puts a kernel of ours before each operator that has one for CUDA.

They go under the dispatch key BackendSelect, the last one above the devices' own. So autograd,
autocast and tensor subclasses have all had their turn, and PyTorch's kernels stay in place.
"""

from __future__ import annotations

import atexit
import functools
import os
import re
from collections.abc import Callable
from typing import Any

import torch

from . import collectives, reads, world
from .following import Step, following, thread, unscale
from .shadows import address_of, table
from .signature import KEY, Signature

Tensor = torch.Tensor
frames = torch._C._dynamo.eval_frame
set_eval_frame = frames.set_eval_frame

# Views, and others that launch nothing and change no value.
PASSED_OVER = re.compile(
    r"aten::(as_strided|view|view_as_\w+|_reshape_alias|unfold|_nested_view_from_buffer|resize_|"
    r"set_|is_set_to|record_stream|_fused_sdp_choice)(\.\w+)?"
)
# The commonest operators whose result is a float if any input is.
KEEP_FLOATS = {"add", "sub", "mul", "div", "neg", "pow", "rsqrt", "sqrt", "mean", "cat", "exp"}
KEEP_FLOATS |= {"silu", "gelu", "relu", "tanh", "sigmoid", "_softmax", "_log_softmax"}
RULES: dict[str, Callable[[Step], Any]] = {
    **reads.RULES,
    "_amp_foreach_non_finite_check_and_unscale_": unscale,
}

ALSO_WRAPPED = {"aten::copy_", "c10d::monitored_barrier_"}

libraries: dict[str, Any] = {}
looked_at: set[str] = set()
may_be_more = False
# For each set of keys that a call came with: those that are left, and whether CUDA's is next.
routes: dict[object, tuple[Any, bool]] = {}
# PyTorch 2.4 has only the slower way.
name_of: Callable[[Any], object] = getattr(torch._C.DispatchKeySet, "raw_repr", repr)


def find_route(keys: Any) -> tuple[Any, bool]:
    below = keys.remove(KEY.BackendSelect)
    routes[name_of(keys)] = route = below, below.highestPriorityTypeId() == KEY.CUDA
    return route


def has_unknown_float(args: Any) -> bool:
    for one in args[0] if type(args[0]) is list else args:
        is_unknown = isinstance(one, Tensor) and address_of(one) not in table
        if is_unknown and one.is_floating_point() and one.is_cuda and one.numel():
            return True
    return False


def copies_unknown_floats(args: Any) -> bool:
    target, source = args[:2]
    return has_unknown_float((target,)) and has_unknown_float((source,))


def always(_: Any) -> bool:
    return True


def never(_: Any) -> bool:
    return False


def make_kernel(name: str) -> Callable[..., Any]:
    op: Any = None
    rule: Callable[[Step], Any] = following
    is_unknown: Callable[[Any], bool] = never

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        nonlocal op, rule, is_unknown
        # torch.compile would otherwise look at each of our frames.
        compiler = set_eval_frame(None)
        try:
            if op is None:
                found = Signature(name)
                rule, is_unknown = rule_for(found), shortcut_for(found)
                op = found
            keys, is_cuda = routes.get(name_of(keys)) or find_route(keys)
            if not is_cuda and not (world.IS_PARTIAL and op.namespace == "c10d"):
                return op.call(keys, args, kwargs)
            if may_be_more:
                wrap_new_operators()
            state = thread.state
            if state.launches.value != state.seen:
                state.account_for_kernels()
            if not is_unknown(args):
                return rule(Step(op, keys, args, kwargs))
            outer, state.made = state.made, []
            try:
                return op.call(keys, args, kwargs)
            finally:
                if state.made:
                    state.account_for_kernels()
                state.made, state.seen = outer, state.launches.value
        except BaseException as error:
            # A handler that frees memory and tries again must not find it held by our frames.
            del args, kwargs
            error.__traceback__ = without_our_frames(error.__traceback__)
            raise
        finally:
            set_eval_frame(compiler)

    return kernel


def without_our_frames(trace: Any) -> Any:
    while trace is not None and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return trace


def shortcut_for(op: Signature) -> Callable[[Any], bool]:
    """A quick test of whether a call neither gives a value nor spoils one. Nearly all pass it."""
    if op.namespace != "aten":
        return never
    if op.name == "copy_":
        return copies_unknown_floats
    if op.written or op.name in RULES:
        return never
    if not op.is_computed:
        return always
    return has_unknown_float if op.name in KEEP_FLOATS else never


def rule_for(op: Signature) -> Callable[[Step], Any]:
    if op.namespace == "c10d" and world.IS_PARTIAL:
        from . import world_operators

        return world_operators.collective
    if op.namespace == "c10d":
        return collectives.collective
    return RULES.get(op.name, following) if op.namespace == "aten" else following


def may_return_gaps(name: str) -> bool:
    """An extension's list may hold undefined tensors, and Python cannot hand such a list back."""
    if name.startswith(("aten::", "c10d::")):
        return False
    qualified, _, overload = name.partition(".")
    try:
        schema = torch._C._dispatch_find_schema_or_throw(qualified, overload).schema()
    except RuntimeError:  # It has a kernel but no schema, so nobody can call it.
        return True
    return any(str(one.type) == "List[Tensor]" for one in schema.returns)


def wrap_new_operators() -> None:
    global may_be_more
    may_be_more = False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for name in set(torch._C._dispatch_get_all_op_names()) - looked_at:
        if not (has_kernel(name, "CUDA") or name in ALSO_WRAPPED):
            continue
        looked_at.add(name)
        if PASSED_OVER.fullmatch(name) or has_kernel(name, "BackendSelect"):
            continue
        if may_return_gaps(name):
            continue
        namespace, _, own_name = name.partition("::")
        if namespace not in libraries:
            libraries[namespace] = torch._C._dispatch_library("IMPL", namespace, "")
        libraries[namespace].impl(own_name, "BackendSelect", make_kernel(name), True)


def expect_more() -> bool:
    """A module is being imported, and may define operators."""
    global may_be_more
    may_be_more = bool(libraries)
    return False


def stop() -> None:
    """A forked child cannot use CUDA, and an interpreter that is ending cannot run our kernels."""
    global may_be_more
    may_be_more = False
    while libraries:
        libraries.popitem()[1].reset()


def mend_unsigned_items() -> None:
    """Before PyTorch 2.9, no kernel in Python can return a number of 2**63 or more."""
    if torch.__version__ >= "2.9":
        return
    plain = Tensor.item

    @functools.wraps(plain)
    def item(self: Any) -> Any:
        return plain(self.view(torch.int64)) % 2**64 if self.dtype is torch.uint64 else plain(self)

    Tensor.item = item


def start() -> None:
    code = make_kernel("").__code__
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
    else:
        frames.skip_code(code)
    wrap_new_operators()
    mend_unsigned_items()
    atexit.register(stop)
    os.register_at_fork(after_in_child=stop)
