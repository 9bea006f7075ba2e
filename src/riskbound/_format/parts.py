"""The base of everything that a compiled model is made of."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

import numpy as np


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Part:
    """An immutable record that its constructor's arguments describe in full.

    Pickling and the model file keep those arguments and nothing else. Loading holds them to their annotations, and
    `__post_init__` must check the rest as if they came from a damaged file. It builds whatever follows from them,
    such as kernels, with `_derive`. Declare such attributes with `field(init=False, repr=False)`.

    A part can be saved if the registry lists it, and its arguments are numbers, text, None, numeric arrays, parts or
    tuples of those. Arguments marked `metadata={"stored": False}` load as their default.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False)

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    def _derive(self, **values: Any) -> None:
        """Set attributes from `__post_init__`."""
        vars(self).update(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.arguments())

    def __dask_tokenize__(self) -> Any:
        """Dask would hash every field of a dataclass, and cannot hash a kernel."""
        from dask.base import normalize_token

        return type(self).__qualname__, normalize_token(self.arguments())


def _rebuild(kind: type[Part], arguments: dict[str, Any]) -> Part:
    return kind(**arguments)


def require_shape(array: np.ndarray, name: str, *shape: int | None) -> None:
    """For arrays that kernels will trust. None in the shape stands for any size but zero."""
    fits = all(
        size == wanted or (wanted is None and size) for size, wanted in zip(array.shape, shape, strict=False)
    )
    require(fits and array.ndim == len(shape), f"{name} does not have the shape {shape}")


def require(holds: Any, fault: str) -> None:
    """For what a part's arguments must satisfy."""
    if not holds:
        raise ValueError(f"The model is damaged: {fault}.")
