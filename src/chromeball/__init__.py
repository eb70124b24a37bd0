"""One ordinary photo in, its HDR lighting out.

`__init__.pyi` lists the public names. Each is imported at its first use, so importing the package loads no heavy
library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
