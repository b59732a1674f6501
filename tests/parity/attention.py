import numpy as np

from tests.parity.table import booleans, case, fixed, functional, layer, normal

QKV = (normal(2, 3, 4, 8), normal(2, 5, 4, 8), normal(2, 5, 4, 8))
SOURCE, TARGET = normal(2, 5, 8), normal(2, 3, 8)
KEEPS = booleans(2, 1, 3, 5) | (np.arange(5) == 0)


def attend(*inputs, differs=None, **options):
    case(lambda p, *a: functional(p).scaled_dot_product_attention(*a, **options), *inputs, differs=differs)


attend(*QKV)
attend(*QKV, is_causal=True, scale=0.7)
attend(*QKV, KEEPS, dropout_p=0.5, training=False)
attend(*QKV, normal(4, 3, 5))
attend(QKV[0], normal(2, 5, 2, 8), normal(2, 5, 2, 8))
attend(*[x[0] for x in QKV])
attend(*QKV, KEEPS, is_causal=True, differs="Attention masks")
attend(*QKV, np.zeros((2, 1, 3, 5), bool), differs="Attention masks")
case(lambda p, *a: functional(p).flash_attention.flash_attention(*a, 0.0, True, True), *QKV)
case(lambda p, *a: functional(p).flash_attention.flash_attention(*a)[0], *QKV)
# Paddle has the packed form only on the GPU.
case(
    lambda p, qkv: (
        functional(p).flash_attn_qkvpacked(qkv)
        if p.__name__ == "dygrad"
        else functional(p).flash_attention.flash_attention(*qkv.unbind(2))
    )[0],
    normal(2, 3, 3, 2, 8),
)
case(lambda p, x, y: p.incubate.nn.functional.swiglu(x, y), normal(3, 4), normal(3, 4))
case(lambda p, x: p.incubate.nn.functional.swiglu(x), normal(3, 4))

layer(lambda p: p.nn.MultiHeadAttention(8, 2), TARGET)
layer(lambda p: p.nn.MultiHeadAttention(8, 2, 0.5), TARGET, SOURCE, SOURCE, KEEPS, training=False)
layer(
    lambda p: p.nn.MultiHeadAttention(8, 4, kdim=3, vdim=5, need_weights=True, bias_attr=False),
    TARGET,
    normal(2, 5, 3),
    normal(2, 5, 5),
    KEEPS.astype(np.int64),
)


def with_caches(attention, x, memory):
    first, cache = attention(x[:, :2], cache=attention.gen_cache(x))
    second, cache = attention(x[:, 2:], cache=cache)
    static = attention.gen_cache(memory, memory, attention.StaticCache)
    return first, second, cache.k, cache.v, static.k, attention(x, cache=static)[0]


layer(lambda p: p.nn.MultiHeadAttention(8, 2), TARGET, SOURCE, call=with_caches)
layer(lambda p: p.nn.TransformerEncoderLayer(8, 2, 6, 0.0), SOURCE, fixed(normal(2, 1, 1, 5)))
layer(
    lambda p: p.nn.TransformerEncoder(
        p.nn.TransformerEncoderLayer(8, 2, 6, 0.0, "gelu", None, None, True, None, [False, None], 1e-3),
        2,
        p.nn.LayerNorm(8),
    ),
    SOURCE,
    call=lambda encoder, x: (encoder(x), encoder(x, cache=encoder.gen_cache(x))[1][1].v),
)
layer(lambda p: p.nn.TransformerDecoderLayer(8, 2, 6), TARGET, SOURCE, None, KEEPS, training=False)


def decode(decoder, target, memory):
    _, cache = decoder(target[:, :1], memory, cache=decoder.gen_cache(memory))
    out, cache = decoder(target[:, 1:2], memory, cache=cache)
    return out, cache[1][0].k, cache[1][1].v, [len(part) for part in decoder.gen_cache(memory, do_zip=True)]


layer(
    lambda p: p.nn.TransformerDecoder(p.nn.TransformerDecoderLayer(8, 2, 6, 0.0), 3),
    TARGET,
    SOURCE,
    call=decode,
)
for before, biases in [(False, None), (True, [None, False]), (False, [False, None, None])]:
    layer(
        lambda p, before=before, biases=biases: p.nn.Transformer(
            8, 2, 2, 1, 6, 0.0, normalize_before=before, bias_attr=biases
        ),
        SOURCE,
        TARGET,
        call=lambda model, src, tgt: model(src, tgt, tgt_mask=model.generate_square_subsequent_mask(3)),
    )
