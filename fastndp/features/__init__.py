"""Feature maps. To add one, write its settings class and list it here."""

from typing import Annotated

from fastndp.features.base import FeatureSettings
from fastndp.features.custom import Custom
from fastndp.features.marginal import Marginal
from fastndp.features.polynomial import Linear, Polynomial, Quadratic
from fastndp.features.projection import Projection
from fastndp.features.rbf import Rbf
from fastndp.features.table import Table
from fastndp.schema import one_of

AnyFeatures = Annotated[
    FeatureSettings, one_of(Rbf, Linear, Quadratic, Polynomial, Table, Custom, Marginal, Projection)
]
