"""The separators, by the names that the `separator` setting takes. `base.Separator` is their interface.

`guided` is the default. `mcwf` has the two separators of Laufer and Gannot, whose model is in
`estimators.laufer_gannot`.
"""

from doa_ros.core.separation.base import Separator
from doa_ros.core.separation.guided.separator import GuidedMvdr
from doa_ros.core.separation.mcwf import MaskedMvdr, Mcwf

SEPARATORS: dict[str, type[Separator]] = {
    "guided_mvdr": GuidedMvdr,
    "mcwf": Mcwf,
    "masked_mvdr": MaskedMvdr,
}
