"""From the geometries of a map to shapes on a plane."""
