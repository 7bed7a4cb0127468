"""Frozen dataclasses that cost next to nothing to define.

`dataclasses.dataclass` compiles six methods for each class, which for the model takes longer than a look at a rank,
and gdb waits for it. These classes share one set of methods. The functions of `dataclasses` work on them as usual.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # Python has it only from 3.11, and it does nothing when a program runs.

    def dataclass_transform(**choices: object) -> Callable[[type], type]:
        return lambda cls: cls


T = TypeVar("T")


@functools.cache
def _as_dataclass(cls: Any) -> type:
    import dataclasses  # Slow to import. Whoever asks for this has imported it already.

    def field(default: Any) -> Any:
        return dataclasses.field(default_factory=dict) if default == {} else dataclasses.field(default=default)

    fields = [(name, kind, field(cls.DEFAULTS.get(name, dataclasses.MISSING))) for name, kind in cls.FIELDS.items()]
    return dataclasses.make_dataclass(cls.__name__, fields, frozen=True)


class _FromDataclass:
    """An attribute by which `dataclasses` knows its classes. It is made when it is first asked for."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(_as_dataclass(owner), self._name)


@dataclass_transform(frozen_default=True)
class Frozen:
    """An instance holds only the fields that it was given. The others are the class's defaults, which all share."""

    FIELDS: ClassVar[dict[str, Any]] = {}  # Their types, in order.
    DEFAULTS: ClassVar[dict[str, Any]] = {}
    REQUIRED: ClassVar[frozenset[str]] = frozenset()
    _values: ClassVar[Callable[[Any], Any]]
    __dataclass_fields__: ClassVar[Any] = _FromDataclass()
    __dataclass_params__: ClassVar[Any] = _FromDataclass()

    def __init_subclass__(cls, eq: bool = True) -> None:
        """Without `eq`, an instance equals only itself."""
        if not eq:
            cls.__eq__, cls.__hash__ = object.__eq__, object.__hash__  # type: ignore[method-assign]
        cls.FIELDS = {**cls.FIELDS, **cls.__annotations__}
        cls.DEFAULTS = {name: getattr(cls, name) for name in cls.FIELDS if hasattr(cls, name)}
        cls.REQUIRED = frozenset(cls.FIELDS.keys() - cls.DEFAULTS.keys())
        cls._values = operator.attrgetter(*cls.FIELDS)
        cls.__match_args__ = tuple(cls.FIELDS)  # type: ignore[attr-defined, misc]

    def __init__(self, /, *values: Any, **named: Any) -> None:
        given = self.__dict__
        given.update(zip(self.FIELDS, values), **named)
        if len(given) != len(values) + len(named) or not self.REQUIRED <= given.keys() <= self.FIELDS.keys():
            raise TypeError(f"the fields of {type(self).__name__} are {', '.join(self.FIELDS)}")

    def __eq__(self, other: object) -> Any:
        cls = type(self)
        return self is other or cls._values(self) == cls._values(other) if type(other) is cls else NotImplemented

    def __hash__(self) -> int:
        return hash(type(self)._values(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self.FIELDS)})"

    def __setattr__(self, name: str, value: object = None) -> None:
        from dataclasses import FrozenInstanceError  # Slow to import.

        raise FrozenInstanceError(f"a {type(self).__name__} cannot be changed; make another with `dataclasses.replace`")

    __delattr__ = __setattr__

    def __replace__(self, /, **changes: Any) -> Any:
        """For `copy.replace`, from Python 3.13."""
        return type(self)(**{**{name: getattr(self, name) for name in self.FIELDS}, **changes})


def replace(value: T, **changes: Any) -> T:
    """`dataclasses.replace`, ten times faster."""
    copy = object.__new__(type(value))
    copy.__dict__.update(value.__dict__, **changes)
    return copy
