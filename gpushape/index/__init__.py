"""Storage and search: an index is a folder of immutable segments and one SQLite catalogue."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `upkeep` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
