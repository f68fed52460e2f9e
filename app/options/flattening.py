"""Lets commands share options as dataclasses, which typer cannot read by itself."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from typing import Any


def _flattened(function: Any) -> Iterator[inspect.Parameter]:
    """Yields the parameters of a callable, with each dataclass replaced by its fields."""
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _flattened(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call_flattened(function: Any, arguments: dict[str, Any]) -> Any:
    """Calls `function` with flattened arguments, from which it rebuilds the dataclasses."""
    return function(
        **{
            name: _call_flattened(p.annotation, arguments)
            if is_dataclass(p.annotation)
            else arguments[name]
            for name, p in inspect.signature(function).parameters.items()
        }
    )


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorates a command so that typer sees the fields of its dataclass parameters as options."""
    parameters = list(_flattened(command))

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        _call_flattened(command, arguments)

    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    return call
