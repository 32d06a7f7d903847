"""Which features do a model's predictions depend on, given the label, and from which training step on?"""

import lazy_loader

__version__ = "0.2.0"


# Names load on first use, so that importing the package costs next to nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
