"""Columnar pile-up rejection and mass-decorrelated jet tagging.

Each name is imported on first use, so that `import jetsieve` and a worker's start stay quick.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
