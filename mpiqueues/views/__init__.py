"""The model as text, DOT and HTML."""
