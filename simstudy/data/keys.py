"""Content keys: a digest of a value and of all the user's code that it can reach.

Code is hashed as the instructions that will run, so comments, docstrings and layout do not count, a notebook's
functions need no source file, and the text on disk cannot be newer than what was hashed. Installed libraries count by
name and version.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import importlib.util
import site
import sys
import sysconfig
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from simstudy.data.errors import InputError

PACKAGE = Path(__file__).resolve().parents[1]
_PLAIN = (type(None), bool, int, float, complex, str, type(...), range)
_BOOKKEEPING = frozenset(
    "__dict__ __weakref__ __doc__ __module__ __annotations__ __firstlineno__ __static_attributes__ __slotnames__ "
    "__dataclass_fields__ __dataclass_params__ __orig_bases__ __annotate_func__ _abc_impl __signature__".split()
)


@functools.cache
def is_users_file(name: str) -> bool:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(PACKAGE)]
    path = Path(name).resolve()
    installed = any(path.is_relative_to(Path(library).resolve()) for library in libraries)
    return path.suffix == ".py" and not installed and not {"site-packages", "dist-packages"} & set(path.parts)


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own code, as opposed to an installed library."""
    if module is None or module == "__main__" or module not in sys.modules:
        return True
    loaded = vars(sys.modules[module])
    if loaded.get("__file__"):
        return is_users_file(loaded["__file__"])
    return any(is_users_file(f"{folder}/__init__.py") for folder in loaded.get("__path__", ()))


class Hasher:
    """Digests values, and notes which of the user's modules and which input files it met on the way."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.imported_late: set[str] = set()
        self.inputs: dict[str, str] = {}
        self._open: list[int] = []

    def digest(self, *values: Any) -> str:
        return hashlib.sha256(self._text(values).encode()).hexdigest()[:24]

    def _text(self, value: Any) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        if id(value) in self._open:
            return f"<cycle {self._open[::-1].index(id(value))}>"
        self._open.append(id(value))
        try:
            return self._compound(value, kind)
        finally:
            self._open.pop()

    def _compound(self, value: Any, kind: type) -> str:
        if kind is tuple or kind is list:
            return f"({','.join(map(self._text, value))})"
        if kind is dict:
            return f"{{{','.join(f'{self._text(key)}:{self._text(item)}' for key, item in value.items())}}}"
        if kind.__module__.startswith("simstudy."):
            self.inputs.update(getattr(value, "sources", {}))
            content = value.key if hasattr(kind, "key") else self._fields(value)
            return f"{kind.__name__}{content}"
        if isinstance(value, set | frozenset):
            return f"set({sorted(map(self._text, value))})"
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, np.generic):
            return repr(value.item())
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.dtype}{value.shape}{hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()}"
        if isinstance(value, pd.DataFrame):
            return self._text((value.index, *value.items()))
        if isinstance(value, pd.Series | pd.Index):
            rows = pd.util.hash_pandas_object(value, index=isinstance(value, pd.Series), categorize=False)
            return f"{value.dtype}{self._text(rows.to_numpy())}"
        return self._code_or_object(value)

    def _fields(self, value: Any) -> str:
        names = getattr(value, "__dataclass_fields__", None) or vars(value)
        return self._text([getattr(value, name) for name in names])

    def _code_or_object(self, value: Any) -> str:
        if isinstance(value, ModuleType):
            return self._module(value, None)
        if isinstance(value, MethodType):
            return self._text((value.__func__, value.__self__))
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType | None):
            return _library_name(value.__module__ or "builtins", value.__name__)
        if isinstance(value, property):
            return self._text((value.fget, value.fset))
        for wrapped in ("__wrapped__", "py_func"):  # functools.cache, staticmethod, numba.njit and the like
            if isinstance(getattr(value, wrapped, None), FunctionType):
                return self._text(getattr(value, wrapped))
        if isinstance(value, functools.cached_property):
            return self._text(value.func)
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            parts = reduce(value) if reduce else value.__reduce_ex__(4)
        except TypeError:  # a lock, an open file or a descriptor: nothing in it decides a result
            return self._class(type(value))
        if isinstance(parts, str):
            return self._class(type(value)) + parts
        return self._text((*parts[:3], *(list(items or ()) for items in parts[3:5])))

    def _class(self, cls: type) -> str:
        if not is_users(cls.__module__):
            return _library_name(cls.__module__, cls.__qualname__)
        self.modules.add(cls.__module__)
        members = sorted((name, member) for name, member in vars(cls).items() if name not in _BOOKKEEPING)
        kept = [(name, member) for name, member in members if not name.startswith("__pydantic")]
        return self._text((cls.__name__, cls.__bases__, kept))

    def _function(self, function: FunctionType) -> str:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        module = function.__globals__.get("__name__")
        if not is_users(module):
            # A library's decorator may hold the user's function in its closure.
            inside = [cell for cell in cells if isinstance(cell, (FunctionType, *_PLAIN))]
            return _library_name(str(module), function.__qualname__) + self._text(inside)
        self.modules.add(str(module))
        code, names, globals_used, imports = _read_code(function.__code__)
        used = [(name, function.__globals__[name]) for name in globals_used if name in function.__globals__]
        used += [("", cell) for cell in cells]
        used += [(name, self._import(name, function)) for name in imports]
        reached = [self._module(v, names) if isinstance(v, ModuleType) else self._text(v) for _, v in used]
        defaults = self._text((function.__defaults__, function.__kwdefaults__))
        return hashlib.sha256(repr((code, reached, defaults)).encode()).hexdigest()

    def _import(self, name: str, function: FunctionType) -> ModuleType | None:
        """The user's module that an import statement inside a function will load."""
        if name.startswith("."):
            name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
        top = name.partition(".")[0]
        if top not in sys.modules:
            found = importlib.util.find_spec(top)
            if found is None or not is_users_file(found.origin or "/__init__.py"):
                return None
        elif not is_users(top):
            return None
        self.imported_late |= {top, name}
        return importlib.import_module(name)

    def _module(self, module: ModuleType, names: frozenset[str] | None) -> str:
        """A user's module counts by the attributes that the calling code names, or by all if that is unknown."""
        if not is_users(module.__name__):
            return _library_name(module.__name__, "")
        self.modules.add(module.__name__)
        parts = []
        for name, value in sorted(vars(module).items()):
            if name.startswith("__") or not (names is None or name in names or "getattr" in names):
                continue
            inner = isinstance(value, ModuleType) and value.__name__.startswith(module.__name__ + ".")
            parts.append(name + (self._module(value, names) if inner else self._text(value)))
        return repr(parts)


def _is_filled(cell: Any) -> bool:
    return cell != type(cell)()


def _library_name(module: str, name: str) -> str:
    top = module.partition(".")[0]
    return f"{module}.{name}@{vars(sys.modules[top]).get('__version__', '') if top in sys.modules else ''}"


@functools.lru_cache(4096)
def _read_code(code: CodeType) -> tuple[str, frozenset[str], tuple[str, ...], tuple[str, ...]]:
    """A code object's instructions, all names in it, the globals that it loads and the modules that it imports."""
    steps: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable]
    names, loaded, imports = set(code.co_names), list[str](), list[str]()
    instructions = list(dis.get_instructions(code))
    for position, step in enumerate(instructions):
        argument = step.argval
        if isinstance(argument, CodeType):
            argument, inner_names, inner_loaded, inner_imports = _read_code(argument)
            names |= inner_names
            loaded += inner_loaded
            imports += inner_imports
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            loaded.append(argument)
        elif step.opname == "IMPORT_NAME":
            level = instructions[position - 2].argval
            imports.append("." * (level if isinstance(level, int) else 0) + argument)
        steps.append((step.opname, argument))
    return repr(steps), frozenset(names), tuple(dict.fromkeys(loaded)), tuple(imports)


def digest(*values: Any) -> str:
    """The content key of some values."""
    return Hasher().digest(*values)


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, and the place where a missing or unreadable one is refused."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@functools.cache
def code_digest() -> str:
    """The content key of simstudy's computing code and of the libraries that make its random draws."""
    from importlib.metadata import version

    folders = ("data", "io", "popgen", "models", "evaluate", "sim")
    files = [path for folder in folders for path in sorted((PACKAGE / folder).rglob("*.py"))]
    sources = [path.read_bytes().replace(b"\r\n", b"\n") for path in [*files, PACKAGE / "study" / "cell.py"]]
    return digest(sources, version("numpy"), version("msprime"))
