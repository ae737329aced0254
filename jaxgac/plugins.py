"""Code that is loaded by name: a user's `MODULE:FACTORY`, and the packages of an extra."""

import importlib
import pkgutil
import sys
from typing import Any

from jaxgac.errors import InputError


def resolve(name: str, kind: str) -> Any:
    """Imports `MODULE` from the working directory or the path, and returns its `FACTORY`."""
    sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the {kind} {name}: {error}.") from error
    finally:
        sys.path.remove("")


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. In a clone of jaxgac, run: pip install ".[{extra}]"'
        ) from error
