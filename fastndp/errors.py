"""The errors that fastndp raises. Importing this does not import Numba."""


class InputError(ValueError):
    """Bad settings, states, files or folders. The command line exits with 2."""


class RunError(RuntimeError):
    """Valid input, but the work failed. The command line exits with 1."""


class DivergedError(RunError):
    """The weights or values left the range of sensible numbers."""
