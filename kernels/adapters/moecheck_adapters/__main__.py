"""`python3 -m moecheck_adapters NAME|FILE.py` serves a bundled adapter or the user's own."""

import gc
import importlib
import pkgutil
import sys
from pathlib import Path

from . import bundled
from .environment import choose_gpu
from .server import serve
from .wire import claim_standard_streams


def main(arguments: list[str]) -> None:
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(bundled.__path__)]
    names = [name for name in names if not name.startswith("-")]
    if len(arguments) != 1 or not (arguments[0] in names or arguments[0].endswith(".py")):
        sys.exit(f"usage: python3 -m moecheck_adapters FILE.py|{'|'.join(names)}")
    name = arguments[0]
    if name in names:
        module_name = f"{bundled.__name__}.{name.replace('-', '_')}"
    else:
        path = Path(name).resolve()
        if not path.is_file():
            sys.exit(f"{name}: no such file")
        if path.stem in sys.modules or "." in path.stem:
            sys.exit(f"{name}: rename this file, since Python cannot import it as '{path.stem}'")
        sys.path.insert(0, str(path.parent))
        name = module_name = path.stem

    gc.freeze()  # searching torch's objects for garbage takes a fifth of a short run
    claim_standard_streams()
    choose_gpu()
    # A failure here ends the process before its hello, which moecheck takes as no verdict.
    module = importlib.import_module(module_name)
    if not hasattr(module, "load"):
        sys.exit(f"{arguments[0]} defines no function load(layer)")
    serve(name, module.load, getattr(module, "FEATURES", ()), getattr(module, "GATE_OPTIONS", ()))


main(sys.argv[1:])
