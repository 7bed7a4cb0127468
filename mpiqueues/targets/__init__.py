"""What gives bytes, symbols, threads and values: a live process, a core, a dump or a recording."""
