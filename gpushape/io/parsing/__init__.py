"""What several readers share: delimited text, run lengths and map coordinates."""
