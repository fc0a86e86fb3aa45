"""Import optional dependencies at the moment they are needed."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of jaxdist's extras installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module}, which could not be imported ({error}). "
            f'Run `pip install ".[{extra}]"` in a clone of jaxdist.'
        ) from error
