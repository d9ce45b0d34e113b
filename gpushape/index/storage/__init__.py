"""What an index keeps: immutable segments of shapes, and one SQLite catalogue that lists them."""
