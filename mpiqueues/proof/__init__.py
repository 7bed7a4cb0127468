"""All that the verdict "deadlock" rests on. docs/diagnosis.md gives the claims and their evidence."""
