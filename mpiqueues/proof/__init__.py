"""All that the verdict "deadlock" rests on. docs/internals/proof.md gives the claims and their evidence."""
