"""The base of everything that a compiled model is made of."""

import dataclasses
from typing import Any, ClassVar, dataclass_transform

import numpy as np


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Part:
    """An immutable record that its constructor's arguments describe in full.

    Pickling and the model file keep those arguments and nothing else. So `__post_init__` must check them as
    if they came from a damaged file, and build whatever follows from them, such as kernels, with `derive`.
    Declare such attributes with `field(init=False, repr=False)`.

    A subclass that gives `stored_as` can be saved under that name, if its arguments are numbers, text,
    None, numeric arrays, parts or tuples of those. The name and the arguments are then part of the format,
    except arguments marked `metadata={"stored": False}`, which load as their default.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    stored_kinds: ClassVar[dict[str, type["Part"]]] = {}
    stored_as: ClassVar[str | None] = None

    def __init_subclass__(cls, stored_as: str | None = None) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False)
        cls.stored_as = stored_as
        if stored_as:
            Part.stored_kinds[stored_as] = cls

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init}

    def derive(self, **values: Any) -> None:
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


def require_array(value: Any, name: str, dtype: type, *shape: int | None) -> None:
    """For stored arrays, which kernels will trust. None in the shape stands for any size but zero."""
    if not (
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.flags.c_contiguous
        and value.ndim == len(shape)
        and all(size > 0 and wanted in (None, size) for size, wanted in zip(value.shape, shape, strict=True))
    ):
        raise ValueError(f"{name} must be a {np.dtype(dtype).name} array of shape {shape}.")
