"""One module a format. Each has a `read` that yields `Item` and `Skipped`."""
