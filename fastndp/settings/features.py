"""The kinds of feature map. To add one that suits any model, write its class and list it here."""

from typing import Annotated

from fastndp.models import feature_kinds
from fastndp.support.schema import one_of
from fastndp.values.features.base import FeatureSettings
from fastndp.values.features.custom import Custom
from fastndp.values.features.polynomial import Linear, Polynomial, Quadratic
from fastndp.values.features.rbf import Rbf
from fastndp.values.features.table import Table

AnyFeatures = Annotated[
    FeatureSettings, one_of(Rbf, Linear, Quadratic, Polynomial, Table, Custom, *feature_kinds())
]
