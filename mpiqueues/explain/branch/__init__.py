"""Where in the source the ranks parted, and the values that made them. This explains a hang, and never proves one."""
