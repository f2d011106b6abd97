"""Exact dynamic programming. See docs/exact.md."""

from fastndp.exact.arrays import solve_arrays
from fastndp.exact.expectation import Expectation
from fastndp.exact.models import exact_cost, solve
from fastndp.exact.solution import Solution

__all__ = ["Expectation", "Solution", "exact_cost", "solve", "solve_arrays"]
