from . import features as features
from .independence.single import IndependenceResult as IndependenceResult
from .independence.single import independence_test as independence_test
from .usage.analysis import feature_usage as feature_usage
from .usage.comparison import compare as compare
from .usage.loading import load as load
from .usage.result import Usage as Usage
from .usage.tracker import Tracker as Tracker
