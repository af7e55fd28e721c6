"""Modules that stand in for what upstream's code imports but a machine with no GPU lacks."""

import importlib.abc
import importlib.machinery
import sys
import traceback
from types import ModuleType


class _AnyClass(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(cls, name, anything(name))
        return getattr(cls, name)

    def __getitem__(cls, _key):
        return cls


def anything(name):
    """A class that can be called, subclassed, subscripted and asked for any attribute."""
    return _AnyClass(name, (), {"__init__": lambda *_, **__: None, "__call__": lambda _, first=None, *__, **___: first})


class StandIn(ModuleType):
    __file__ = __file__

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, anything(name))
        return getattr(self, name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, wanted):
        self._wanted = wanted

    def find_spec(self, name, *_):
        wanted = isinstance(sys.modules.get(name.rpartition(".")[0]), StandIn) or self._wanted(name)
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec):
        return StandIn(spec.name)

    def exec_module(self, module):
        pass


def replace(*packages):
    sys.meta_path.insert(0, _Finder(lambda name: name in packages))


def supply_what_is_missing(importer, but_not=None):
    """For plain imports by that package. It still learns the truth by find_spec, which is how it tests for extras."""

    def wanted(name):
        frames = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        asker = next(
            module for module in frames if module not in (__name__, "importlib") and "_bootstrap" not in module
        )
        return "." not in name and asker.partition(".")[0] == importer and asker != but_not

    sys.meta_path.append(_Finder(wanted))
