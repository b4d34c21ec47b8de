"""PySide6 objects behind PythonQt's rules, so that code that works here also works in Slicer."""

import inspect

from PySide6.QtCore import QObject

from .members import CLASSES, names


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Proxy(value) if isinstance(value, QObject) else value


def unwrap(value):
    return value._target if isinstance(value, Proxy) else value


def _convertible(value):
    """PythonQt takes VTK's enums for integers and tuples for lists; PySide6 does not."""
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    return list(value) if isinstance(value, tuple) else value


def class_name(target):
    """The nearest class of a PySide6 object that the table lists."""
    return next(kind.__name__ for kind in type(target).__mro__ if kind.__name__ in CLASSES)


def positional(function):
    """PythonQt refuses keyword arguments."""
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


class BoundSignal:
    def __init__(self, signal, signature):
        self._signal, self._count = signal, 0 if signature.endswith("()") else signature.count(",") + 1

    def connect(self, callback):
        """A function gets as many of the arguments as it declares, defaulted ones included."""
        code = getattr(callback, "__code__", None)
        declared = None
        if code and not code.co_flags & inspect.CO_VARARGS:
            declared = code.co_argcount - inspect.ismethod(callback)

        def deliver(*arguments):
            callback(*map(wrap, arguments[:declared]))

        # PySide6 picks a signal's overload by the receiver's number of parameters.
        self._signal.connect((lambda: deliver(), lambda value: deliver(value))[self._count])
        return True


class Proxy:
    """Offers the members that ``members.CLASSES`` lists, and nothing else."""

    def __init__(self, target):
        vars(self).update(_target=target, _class=class_name(target))

    def __getattr__(self, name):
        if name in names(self._class, "properties") + names(self._class, "read_only"):
            return self._target.property(name)
        if name == "name":
            return self._target.objectName()
        if name in [method.split("(")[0] for method in names(self._class, "methods")]:
            return positional(getattr(self._target, name))
        for signature in names(self._class, "signals"):
            if signature.split("(")[0] == name:
                return BoundSignal(getattr(self._target, name), signature)
        raise AttributeError(f"{self._class} has no attribute named {name!r}")

    def __setattr__(self, name, value):
        if name not in names(self._class, "properties"):
            raise AttributeError(f"{self._class} has no writable property named {name!r}")
        if not self._target.setProperty(name, _convertible(value)):
            raise TypeError(f"{self._class}.{name} does not take {value!r}")

    def connect(self, signature, callback):
        """PythonQt only prints a message for a wrong signature; here it raises."""
        if signature not in names(self._class, "signals"):
            raise AttributeError(f"{self._class} has no signal {signature}")
        return getattr(self, signature.split("(")[0]).connect(callback)


class ProxyClass:
    """What ``qt.QTimer`` and the like are: a constructor, and a class for ``isinstance``."""

    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return wrap(self._kind(*map(unwrap, arguments)))

    def __instancecheck__(self, instance):
        return isinstance(unwrap(instance), self._kind)
