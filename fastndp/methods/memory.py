"""What a checkpoint keeps of compiled state."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


class Memory:
    """The fields of some structs that a checkpoint keeps, each under its key in the file."""

    def __init__(self, *groups: tuple[Any, dict[str, str]]) -> None:
        self.groups = groups

    def read(self) -> Arrays:
        return {
            key: np.array(getattr(struct, field))
            for struct, fields in self.groups
            for key, field in fields.items()
        }

    def write(self, saved: Mapping[str, np.ndarray]) -> None:
        for struct, fields in self.groups:
            for key, field in fields.items():
                if saved[key].ndim:
                    getattr(struct, field)[...] = saved[key]
                else:
                    setattr(struct, field, saved[key].item())


def same_names(keys: str) -> dict[str, str]:
    """Keys that are, for now, their fields' names. A key never changes; a field may."""
    return {key: key for key in keys.split()}
