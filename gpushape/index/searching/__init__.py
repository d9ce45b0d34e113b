"""From queries and filters to ranked matches."""
