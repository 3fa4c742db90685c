"""Scopes, as context managers and decorators. Without gpumem they do nothing."""

from __future__ import annotations

import abc
import functools
import inspect
import threading
import types
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Callable, Generic, TypeVar, cast, overload

from gpumem import _shim

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


@dataclass
class Leftovers:
    """What a tidy scope allocated and did not free. None until it ends, and without gpumem."""

    bytes: int | None = None
    count: int | None = None


class _OpenCalls(threading.local):
    """One object may be entered again, and from several threads."""

    def __init__(self) -> None:
        self.stack: list[Leftovers] = []


_open = _OpenCalls()


def innermost_tidy() -> Leftovers | None:
    return _open.stack[-1] if _open.stack else None


class _Labelled(abc.ABC, Generic[T]):
    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a scope's name is a str, not {type(name).__name__}")
        self._name = _shim.c_text(name)

    @abc.abstractmethod
    def __enter__(self) -> T: ...

    @abc.abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    def __call__(self, function: F) -> F:
        if inspect.isasyncgenfunction(function):
            raise TypeError("a scope cannot decorate an async generator; use `with` inside it")

        def plain(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            return (yield from self._resuming(function(*arguments, **keywords)))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            return await types.coroutine(lambda: self._resuming(function(*arguments, **keywords)))()

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(F, functools.wraps(function)(wrapper))

    def _resuming(self, inner: Any) -> Generator[Any, Any, Any]:
        """Scopes belong to a thread, so this one is open only while `inner` runs."""
        resume, value = inner.send, None
        while True:
            try:
                with self:
                    value = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = inner.send, (yield value)
            except GeneratorExit:
                with self:
                    inner.close()
                raise
            except BaseException as error:
                resume, value = inner.throw, error


class Scope(_Labelled[None]):
    def __enter__(self) -> None:
        _shim.call("scope_begin", self._name)

    def __exit__(self, *exception: object) -> None:
        _shim.call("scope_end")


class Tidy(_Labelled[Leftovers]):
    def __enter__(self) -> Leftovers:
        _shim.call("tidy_begin", self._name)
        leftovers = Leftovers()
        _open.stack.append(leftovers)
        return leftovers

    def __exit__(self, *exception: object) -> None:
        left = _shim.Leftovers()
        status = _shim.call("tidy_end", left)
        leftovers = _open.stack.pop() if _open.stack else Leftovers()
        if status == _shim.Status.OK:
            leftovers.bytes, leftovers.count = left.bytes, left.count


@overload
def scope(name: str) -> Scope: ...
@overload
def scope(name: F) -> F: ...
def scope(name: Any) -> Any:
    """Labels what this thread allocates: `with scope("forward")`, `@scope("forward")`, `@scope`."""
    return Scope(name.__name__)(name) if callable(name) else Scope(name)


@overload
def tidy(name: str = ...) -> Tidy: ...
@overload
def tidy(name: F) -> F: ...
def tidy(name: Any = "tidy") -> Any:
    """A scope that should free all that its thread allocates in it. Nothing is freed for it.

    `with tidy("step") as left` gives its Leftovers, which are in the report too.
    """
    return Tidy(name.__name__)(name) if callable(name) else Tidy(name)
