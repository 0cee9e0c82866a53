"""Load a user's own recipes for `facerec evaluate --plugin FILE.py:NAME`."""

import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from ..core.errors import FacerecError
from ..core.methods.base import Method
from ..core.methods.lookup import MethodChoice
lazy from ..core.methods.recipe import Recipe


def with_plugins(specs: Sequence[str], plugins: Sequence[str]) -> list[str | Method]:
    """Run each plugin's file, and return `specs` followed by the recipes that the plugins name."""
    names = {method.name for method in MethodChoice.of(specs).methods}
    modules: dict[str, ModuleType] = {}
    methods: list[str | Method] = [*specs]
    for plugin in dict.fromkeys(plugins):
        file, _, name = plugin.rpartition(":")
        if not (file and name.isidentifier()):
            raise FacerecError(f"{plugin}: write --plugin as FILE.py:NAME, such as mine.py:edges")
        if file not in modules:
            with reporting_plugin_errors([plugin]):
                modules[file] = _run_file(file)
        recipes = {k: v for k, v in vars(modules[file]).items() if isinstance(v, Recipe)}
        if name not in recipes:
            remedy = f"it has {', '.join(recipes)}" if recipes else "make one with core.Recipe(...)"
            raise FacerecError(f"{file} has no Recipe called {name}; {remedy}")
        if (title := recipes[name].name) in names:
            raise FacerecError(f"{plugin}: another method is called '{title}' too; rename this one")
        names.add(title)
        methods.append(recipes[name])
    return methods


def _run_file(file: str) -> ModuleType:
    """Run a Python file as a module, and add its folder to `sys.path` for its own imports."""
    try:
        code = compile(Path(file).read_bytes(), file, "exec")
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise FacerecError(f"{file}{line}: SyntaxError: {error.msg}") from None
    module = ModuleType("facerec_plugin")
    module.__file__ = file
    sys.path.append(os.path.dirname(os.path.abspath(file)))
    # Dataclasses look for their module while they are defined. Afterwards it must be unknown, so
    # that Dask sends the classes themselves to its workers, which do not have the file.
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


@contextmanager
def reporting_plugin_errors(plugins: Sequence[str]) -> Iterator[None]:
    """Report an exception from a plugin's code in one line, with the file and the line number.

    Whatever a plugin prints goes to standard error, so that it cannot spoil the records.
    """
    files = {plugin.rpartition(":")[0] for plugin in plugins}
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        inside = [frame for frame in frames if frame.filename in files]
        if not inside or os.environ.get("FACEREC_DEBUG"):
            raise
        raise FacerecError(
            f"{inside[-1].filename}, line {inside[-1].lineno}: {type(error).__name__}: {error}; "
            "FACEREC_DEBUG=1 shows the traceback"
        ) from None
