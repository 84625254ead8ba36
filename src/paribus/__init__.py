"""Ask a trained model what it does when one thing changes, and all else stays equal."""

import lazy_loader

from paribus import _compat

# Each name in __init__.pyi is imported on first use, so `paribus --help` does not wait for numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
_compat.add_stubs()
