"""What every stage uses: the log, paths, files, commands, ELF, processors and /proc."""
