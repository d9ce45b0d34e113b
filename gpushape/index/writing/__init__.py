"""How shapes and files get into an index, and out of it again."""
