"""All English, and every view."""
