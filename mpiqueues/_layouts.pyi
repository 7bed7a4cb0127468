def read(file: int, /) -> dict[str, str]:
    """Takes over the descriptor. Every structure and union by tag and typedef name, as `pack_layout` writes it."""
