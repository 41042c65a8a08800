"""The pipeline's settings."""

from dataclasses import dataclass, field

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.prior import DirectionPrior
from doa_ros.core.attention.settings import AttentionSettings
from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.estimators.base import Estimator
from doa_ros.core.fields import Group, setting
from doa_ros.core.separation import SEPARATORS
from doa_ros.core.separation.base import Separator
from doa_ros.core.tracking.lifecycle import TrackerSettings
from doa_ros.core.voices.slots import SlotSettings


def _make_default_method_options() -> tuple[Group, ...]:
    option_types = [method.Options for method in ESTIMATORS.values()] + [
        method.Options for method in SEPARATORS.values()
    ]
    return tuple(option_type() for option_type in dict.fromkeys(option_types))


@dataclass(frozen=True)
class Settings(Group):
    """All settings of the pipeline. Change them by name: `Settings().with_values({"estimator": "vem"})`."""

    estimator: str = setting("onset_mixture", "How directions are found", choices=ESTIMATORS)
    separator: str = setting("guided_mvdr", "How voices are separated", choices=SEPARATORS)
    listen_timeout_s: float = setting(30.0, "Lifetime of a message on ~/listen; 0 for no limit", "s", 0, 86400)
    prior: DirectionPrior = field(default_factory=DirectionPrior)
    tracker: TrackerSettings = field(default_factory=TrackerSettings)
    attention: AttentionSettings = field(default_factory=AttentionSettings)
    output: SlotSettings = field(default_factory=SlotSettings)
    methods: tuple[Group, ...] = field(default_factory=_make_default_method_options)

    def get_method_options(self, option_type: type[Group]) -> Group:
        """Return the settings of one estimator or separator. `option_type` is that class's `Options` attribute."""
        return next(group for group in self.methods if type(group) is option_type)

    def get_estimator_config(self) -> tuple[type[Estimator], Group]:
        method = ESTIMATORS[self.estimator]
        return method, self.get_method_options(method.Options)

    def get_separator_config(self) -> tuple[type[Separator], Group]:
        method = SEPARATORS[self.separator]
        return method, self.get_method_options(method.Options)

    def get_attention_config(self) -> tuple[AttentionSettings, float, float]:
        """Return the arguments of `AttentionStage.configure`."""
        return self.attention, self.tracker.memory_s, self.listen_timeout_s

    def make_estimator(self, model: ArrayModel) -> Estimator:
        method, options = self.get_estimator_config()
        return method(model, options)

    def make_separator(self, model: ArrayModel) -> Separator:
        method, options = self.get_separator_config()
        return method(model, options)
