# Loads the mpiqueues commands: gdb -x "$(mpiqueues gdbinit)"
#
# A gdb without Python reads this file as commands, and to it the next line is an `echo`.
echo = "mpiqueues needs a gdb built with Python 3.9 or later; install your system's full gdb package\n"


# This must still parse in Python 2, so that an old gdb gets a message and not a syntax error.
def _load_mpiqueues(path):  # type: ignore[no-untyped-def]
    import gc
    import os
    import sys

    if sys.version_info < (3, 9):  # noqa: UP036
        old = sys.version.split()[0]
        sys.stderr.write("mpiqueues needs Python 3.9 or later, and this gdb has " + old + "; use a newer gdb\n")
        return
    import importlib.util

    # gdb's Python is rarely the one that pip ran, so the rest of site-packages stays off its path.
    if "mpiqueues" not in sys.modules:
        spec = importlib.util.spec_from_file_location("mpiqueues", os.path.join(os.path.dirname(path), "__init__.py"))
        assert spec and spec.loader
        sys.modules["mpiqueues"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["mpiqueues"])
    try:
        importlib.import_module("mpiqueues._host")
    except ImportError as error:
        sys.stderr.write("mpiqueues cannot load its C extension (" + str(error) + "); build it with `pip install`\n")
        return
    was_enabled = gc.isenabled()
    gc.disable()  # Imports make many objects and no garbage.
    try:
        importlib.import_module("mpiqueues.gdbext").register()
    finally:
        if was_enabled:
            gc.enable()


# When another script sources this one, `__file__` names that script.
_load_mpiqueues(_load_mpiqueues.__code__.co_filename)  # type: ignore[no-untyped-call]
del _load_mpiqueues, echo
