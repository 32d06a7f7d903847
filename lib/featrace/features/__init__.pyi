from .prototypes import class_prototypes as class_prototypes
from .prototypes import prototype_distances as prototype_distances
