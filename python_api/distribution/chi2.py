import dygrad
from dygrad.distribution.distribution import Parameter, parameters
from dygrad.distribution.gamma import Gamma
from dygrad.kernels.ops.checks import checked

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of `df` squares of standard normal values."""

    def __init__(self, df: Parameter) -> None:
        (df,), _ = parameters("Chi2", df=df)
        self.df = checked(df, df <= 0, "Chi2: df must be positive.")
        super().__init__(self.df / 2, dygrad.full_like(df, 0.5))
