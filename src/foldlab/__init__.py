"""A protein-structure lab for people with little compute.

The names in `__init__.pyi` are imported on first use, so that reading a structure does not wait for PyTorch.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
