"""What every stage uses: the log, paths, files, ELF, processors and /proc."""
