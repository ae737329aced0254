"""Models by name: the two classic ones, a TOML file, or a user's factory."""

import os
from pathlib import Path

from jaxgac.errors import check_name
from jaxgac.tabular.model import Model
from jaxgac.tabular.models import custom, keane_wolpin, linear, rust_bus
from jaxgac.tabular.models.family import Family

FAMILIES = {"rust_bus": rust_bus.FAMILY, "keane_wolpin": keane_wolpin.FAMILY}
ModelSource = str | os.PathLike | Model


def find_family(model: ModelSource) -> tuple[str, Family]:
    """Returns the name under which a fit records the model, and its family."""
    if isinstance(model, Model):
        return "a Model from Python", custom.family(model)
    name, path = str(model), Path(model).expanduser()
    if name not in FAMILIES and (path.is_file() or path.suffix.lower() == ".toml"):
        return name, linear.family(path)
    if ":" in name:
        return name, custom.family(custom.call_factory(name))
    check_name("model", name, FAMILIES)
    return name, FAMILIES[name]
