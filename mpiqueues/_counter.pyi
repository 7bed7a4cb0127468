def arm(thread: int, address: int, /) -> int:
    """A descriptor that reads as eight zero bytes until the thread has run the instruction at the address.

    Raises OSError where the kernel or the processor does not allow it.
    """
