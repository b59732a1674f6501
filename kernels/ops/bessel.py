"""Modified Bessel functions of the first kind. Those that end in e are scaled by exp(-|x|)."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.dispatch.declare import unary
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1

# p and q interpolate at Chebyshev's nodes, to float64 precision: p the function below 10, over x for order 1,
# and q the scaled function times sqrt(x) from there on.
i0e = unary(
    "i0e",
    FLOATS,
    body="""a = abs(x); w = minimum(a, 10) / 10; w = w * w; r = 1 / maximum(a, 10); u = 20 * r - 1
    p = 0.0005996112687622608 + w * (3.2334271411662194e-05 + w * 9.153918226974789e-06)
    p = 0.004805341462191081 + w * p
    p = 1.4964097972267734 + w * (0.25967052658499795 + w * (0.03854888109034839 + w * p))
    p = 93.85966534434557 + w * (28.96904933903166 + w * (7.24221928787715 + w * p))
    p = 678.1684027952862 + w * (470.95027954853896 + w * (240.28075595102243 + w * p))
    p = 156.24999999999866 + w * (434.0277777778348 + w * (678.1684027764964 + w * p))
    p = 1.0 + w * (25.00000000000001 + w * p)
    q = 3.7010816505548113e-11 + u * (-1.107344202819603e-11 + u * -7.52970537664953e-12)
    q = 7.549114746721414e-11 + u * q
    q = -1.4394783886376294e-10 + u * (-2.1367508630315678e-10 + u * (-4.5908972013555475e-11 + u * q))
    q = 6.409332329296529e-10 + u * (3.8782776677019284e-10 + u * (1.3283577645433696e-10 + u * q))
    q = 1.3635690030104275e-08 + u * (3.557772513716991e-09 + u * (1.2763487323926524e-09 + u * q))
    q = 5.152033939215807e-06 + u * (5.041257226470597e-07 + u * (7.078421516134878e-08 + u * q))
    q = 0.4015097608312065 + u * (0.0026458859671864045 + u * (8.311327263761325e-05 + u * q))
    p * exp(-a) if a < 10 else q * sqrt(r)""",
    precision=FLOAT32_AT_O1,
)
i1e = unary(
    "i1e",
    FLOATS,
    body="""a = abs(x); w = minimum(a, 10) / 10; w = w * w; r = 1 / maximum(a, 10); u = 20 * r - 1
    p = 1.8430284469034105e-05 + w * (1.028085375273874e-06 + w * 2.454475646845221e-07)
    p = 0.000160920931299036 + w * p
    p = 0.062349194411143734 + w * (0.009988741612221467 + w * (0.001375533284575289 + w * p))
    p = 5.2144259892754565 + w * (1.4484520900035993 + w * (0.3291925655588163 + w * p))
    p = 56.51403356526189 + w * (33.639305689300755 + w * (15.017547210032927 + w * p))
    p = 26.041666666666632 + w * (54.25347222222368 + w * (67.81684027774506 + w * p))
    p = 0.5 + w * (6.25 + w * p)
    q = -3.97602913431988e-11 + u * (1.1322443361738809e-11 + u * 7.986183639842069e-12)
    q = -7.800848826166711e-11 + u * q
    q = 1.4437177222196234e-10 + u * (2.2437870344587006e-10 + u * (5.220011271835057e-11 + u * q))
    q = -6.866077759916361e-10 + u * (-4.127501954009422e-10 + u * (-1.4664672212064407e-10 + u * q))
    q = -1.5598720851643744e-08 + u * (-3.963371394849892e-09 + u * (-1.3916411638660734e-09 + u * q))
    q = -7.012361301771376e-06 + u * (-6.294296081038017e-07 + u * (-8.389663534671372e-08 + u * q))
    q = 0.39133972251206706 + u * (-0.007730905126756133 + u * (-0.00013480146633829978 + u * q))
    x * p * exp(-a) if a < 10 else copysign(q * sqrt(r), x)""",
    precision=FLOAT32_AT_O1,
)
# The exponential is applied in halves, since it overflows before the product does.
i0 = unary(
    "i0", FLOATS, body="e = exp(abs(x) / 2); e if isinf(x) else i0e(x) * e * e", precision=FLOAT32_AT_O1
)
i1 = unary(
    "i1", FLOATS, body="e = exp(abs(x) / 2); x if isinf(x) else i1e(x) * e * e", precision=FLOAT32_AT_O1
)
