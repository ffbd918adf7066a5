"""Runs a user's Python file, with its own folder importable."""

import hashlib
import importlib.util
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..case import Case
from ..errors import GlassgraphError

# Both belong to the process, as `sys.path` and `sys.modules` do.
_IMPORTING = threading.RLock()
_FOLDERS: list[str] = []


def run_case(path: Path) -> Case:
    """The `Case` that the file's `load()` returns. Unless it has a name, it takes the file's."""
    with _beside(path):
        case = function_in(path, "load")()
    if not isinstance(case, Case):
        raise GlassgraphError(
            f"load() in {path} returned {type(case).__name__}. Return gg.Case(model, data, task)."
        )
    if case.name == type(case.model).__name__:
        case.name = path.stem
    return case


def function_in(path: Path, name: str) -> Callable[..., Any]:
    if not path.is_file():
        raise GlassgraphError(f"There is no file {path}. Check the path.")
    # Its own name could be that of any other module, or of another case.
    unique = f"glassgraph_file_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}"
    specification = importlib.util.spec_from_file_location(unique, path.resolve())
    if specification is None or specification.loader is None:
        raise GlassgraphError(f"{path} is not a Python file. Its name must end in .py.")
    module = sys.modules[unique] = importlib.util.module_from_spec(specification)
    with _beside(path):
        specification.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise GlassgraphError(f"{path} has no function {name}(). Add one at its top level.")
    return function


@contextmanager
def _beside(path: Path) -> Iterator[None]:
    """The file's folder comes first while it runs. Afterwards it comes last, where it hides nothing."""
    folder = path.resolve().parent
    with _IMPORTING:
        _forget_namesakes(folder)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, GlassgraphError):
                raise
            raise _failure(path, error) from error
        finally:
            sys.path.remove(str(folder))
            if str(folder) not in _FOLDERS:
                _FOLDERS.append(str(folder))
                sys.path.append(str(folder))


def _forget_namesakes(folder: Path) -> None:
    """Another case's `models.py` must not stand in for this one's."""
    others = {Path(other) for other in _FOLDERS} - {folder}
    for name in {path.stem for path in folder.iterdir() if path.suffix == ".py" or path.is_dir()}:
        module = sys.modules.get(name)
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
        if any(Path(place).parent in others for place in places):
            for loaded in list(sys.modules):
                # PyG keeps the code that it generates for a layer in a module named after the layer's.
                generated = loaded.startswith(f"{name}_") and loaded.endswith(("_propagate", "_edge_updater"))
                if generated or loaded.partition(".")[0] == name:
                    del sys.modules[loaded]


def _failure(path: Path, error: BaseException) -> GlassgraphError:
    folder = path.resolve().parent
    own = [
        f"{frame.filename}, line {frame.lineno},"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent == folder
    ]
    remedy = "Correct the file."
    if isinstance(error, FileNotFoundError):
        remedy = "For a file beside it, start from Path(__file__).parent."
    elif isinstance(error, SystemExit):
        remedy = 'Put what only a script should do under `if __name__ == "__main__":`.'
    cause = " ".join(str(error).split()).rstrip(".")
    return GlassgraphError(f"{own[-1] if own else path} raised {type(error).__name__}: {cause}. {remedy}")
