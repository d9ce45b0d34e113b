"""What readers share: delimited text, polygons, run lengths and streams of records."""
