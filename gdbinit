# Loads the mpiqueues commands from a built checkout: gdb -x gdbinit
# After `pip install`, use: gdb -x "$(mpiqueues gdbinit)"
python
def _source_mpiqueues():
    import glob, os
    # A command file is not told its own path, but gdb holds it open while it runs.
    for link in glob.glob("/proc/self/fd/*"):
        folder, name = os.path.split(os.path.realpath(link))
        loader = os.path.join(folder, "mpiqueues", "gdbinit.py")
        if name == "gdbinit" and os.path.isfile(loader):
            with open(loader) as file:
                exec(compile(file.read(), loader, "exec"), {"__file__": loader})
            return
    raise gdb.GdbError("This gdbinit must stay in its checkout; or use: gdb -x \"$(mpiqueues gdbinit)\"")
_source_mpiqueues()
del _source_mpiqueues
end
