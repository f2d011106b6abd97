"""The kinds of feature map. To add one that suits any model, write its class and list it here."""

from typing import Annotated, Any

from fastndp.models import feature_kinds
from fastndp.support.schema import one_of
from fastndp.values.direct import PolicyNetwork
from fastndp.values.features.custom import Custom
from fastndp.values.features.polynomial import Linear, Polynomial, Quadratic
from fastndp.values.features.rbf import Rbf
from fastndp.values.features.table import Table
from fastndp.values.neural import Neural

AnyFeatures = Annotated[
    Any,
    one_of(
        Rbf, Linear, Quadratic, Polynomial, Table, Custom, Neural, PolicyNetwork, *feature_kinds()
    ),
]
