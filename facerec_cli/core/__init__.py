"""The library. The commands call these same names; docs/python.md shows them in use.

Each is imported when first used, so that a search loads nothing that it does not need.
"""

import lazy_loader

# __init__.pyi is the one list of public names, for type checkers and for this.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
