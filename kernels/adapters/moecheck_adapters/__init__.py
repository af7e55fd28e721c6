"""Lets moecheck judge a kernel that is called from PyTorch.

An adapter is a file with a function `load(layer: Layer) -> Kernel`. docs/adapters.md shows one.
"""

from .interface import Call, Kernel, Layer, Unsupported
from .server import serve

__all__ = ["Call", "Kernel", "Layer", "Unsupported", "serve"]
