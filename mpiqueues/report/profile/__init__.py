"""Render what `top` found."""
