"""Render the model as text, HTML and DOT."""
