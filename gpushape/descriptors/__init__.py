"""What is measured on an outline: angular patterns, shape contexts, views and the embedding."""
