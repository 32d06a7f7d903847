from .embeddings import embedding_statistics as embedding_statistics
from .lesion_color import segment_lesion as segment_lesion
from .lesion_shape import digit_classifier as digit_classifier
from .lesions import LESION_GROUPS as LESION_GROUPS
from .lesions import lesion_features as lesion_features
from .lesions import lesion_table as lesion_table
from .prototypes import class_prototypes as class_prototypes
from .prototypes import prototype_distances as prototype_distances
