from . import features as features
from .accuracy.predictor import AccuracyEstimate as AccuracyEstimate
from .accuracy.predictor import OutOfRangeWarning as OutOfRangeWarning
from .accuracy.predictor import predict_accuracy as predict_accuracy
from .base.jobs import cluster as cluster
from .comparison.comparison import compare as compare
from .costs.intervention import intervention as intervention
from .costs.intervention_result import Intervention as Intervention
from .costs.result import Reliance as Reliance
from .costs.result import reliance as reliance
from .discovery.result import Discovery as Discovery
from .discovery.search import discover as discover
from .independence.pair_test import IndependenceResult as IndependenceResult
from .independence.pair_test import independence_test as independence_test
from .inputs.class_order import ClassOrderWarning as ClassOrderWarning
from .interactive.exploration import explore as explore
from .steering.basis import OverlapWarning as OverlapWarning
from .steering.penalty import DependencePenalty as DependencePenalty
from .steering.repair import repair as repair
from .steering.weights import balancing_weights as balancing_weights
from .tracking.tracker import Tracker as Tracker
from .tracking.tracker import load as load
from .usage.analysis import feature_usage as feature_usage
from .usage.notes import Note as Note
from .usage.result import Usage as Usage

__version__: str
