"""Import parts of a package without running its __init__, for one whose __init__ imports all the rest."""

import importlib.util
import sys


def defer_package(name: str) -> None:
    """The package's __init__ still runs, when a name that only it defines is first used."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or spec.loader is None:
        return
    loader, package = spec.loader, importlib.util.module_from_spec(spec)

    def complete(attribute: str) -> object:
        if attribute.startswith("_") or importlib.util.find_spec(f"{name}.{attribute}"):
            raise AttributeError(attribute)  # The import system then looks for a submodule.
        del package.__dict__["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    package.__dict__["__getattr__"] = complete
    sys.modules[name] = package
