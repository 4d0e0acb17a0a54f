"""Optional dependencies, imported on first use."""

import importlib
import importlib.util
from typing import Any

from twinshot.errors import MissingExtraError, reason


def _missing(module: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{module} is not installed. It comes with twinshot[{extra}]: run pip install '.[{extra}]' in a clone."
    )


def require(extra: str, *modules: str) -> None:
    """Fail with an install hint unless all the top-level modules are there. Imports none of them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise _missing(module, extra)


def load(module: str, extra: str) -> Any:
    """Import a module that `extra` brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise _missing(module, extra) from error
        raise MissingExtraError(f"{module} is installed but does not load: {reason(error)}.") from error


def opencv() -> Any:
    return load("cv2", "cpu")
