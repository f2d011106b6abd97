"""The errors that fastndp raises. Importing this does not import Numba."""


class InputError(ValueError):
    """Bad settings, states, files or folders. The command line exits with 2.

    Examples
    --------
    >>> fastndp.LostSales(lead_tim=2)
    Traceback (most recent call last):
    fastndp.errors.InputError: model: unknown key 'lead_tim'; did you mean 'lead_time'?
    """


class RunError(RuntimeError):
    """Valid input, but the work failed. The command line exits with 1.

    Examples
    --------
    >>> fastndp.baseline(fastndp.LostSales(lead_time=1).with_baseline(lambda state: -1))([0])
    Traceback (most recent call last):
    fastndp.errors.RunError: the policy chose -1, which is not feasible in the state [0]
    """


class DivergedError(RunError):
    """The weights or values left the range of sensible numbers.

    Examples
    --------
    >>> fastndp.train("lost-sales", recipe="plain", learner={"kind": "td", "step": 9})
    Traceback (most recent call last):
    fastndp.errors.DivergedError: learning diverged by transition ...
    """


def named(error: BaseException) -> str:
    """An exception's text, after its kind unless it is one of ours."""
    worded = type(error).__module__.startswith(("fastndp.", "fastndp_kernels."))
    return str(error) if worded else f"{type(error).__name__}: {error}".removesuffix(": ")


class NoMeanError(RunError):
    """A policy's mean cost does not exist, or is out of reach."""
