"""How often a regression model misses your tolerance, and which predictions to withhold."""

import lazy_loader

__version__ = "0.1.0"

# The names are listed in __init__.pyi. Each is imported on first use, so that the array functions and a loaded
# model never pay for scikit-learn.
__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "plots"]  # which cannot be imported without matplotlib


def __dir__() -> list[str]:
    return __all__
