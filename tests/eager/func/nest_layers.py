"""The PyLayers of the random nests."""

from dygrad.autograd import PyLayer


class Product(PyLayer):
    """Its tangent is derived from its backward."""

    @staticmethod
    def forward(ctx, a, b):
        product = a * b
        ctx.save_for_backward(a, b, product)
        return product, product.sin()

    @staticmethod
    def backward(ctx, first, second):
        a, b, product = ctx.saved_tensor()
        gradient = first + second * product.cos()
        return gradient * b, gradient * a


class Tanh(PyLayer):
    @staticmethod
    def forward(ctx, x, scale):
        y, ctx.scale = (scale * x).tanh(), scale
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        (y,) = ctx.saved_tensor()
        return gradient * ctx.scale * (1 - y * y)

    @staticmethod
    def jvp(ctx, tangent, _):
        return Tanh.backward(ctx, tangent)


class Reversal(PyLayer):
    """Its derivative is not that of its forward, so it shows which of them a transform used."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -0.5 * gradient
