"""One way in for every source: `discover` lists entries, `stream` and `load` trace them."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `placement` and `fields` need no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
