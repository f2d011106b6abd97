"""Exact dynamic programming. See docs/exact.md."""

from fastndp.exact.arrays import solve_arrays
from fastndp.exact.expectation import Expectation
from fastndp.exact.solution import Solution
from fastndp.exact.solver import exact_cost, solve

__all__ = ["Expectation", "Solution", "exact_cost", "solve", "solve_arrays"]
