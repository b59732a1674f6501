import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.incubate.nn import FusedLinear
from dygrad.nn.functional.flash_attention import flash_attention


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=2e-5)


def test_attention_with_weights_agrees_with_the_fused_form():
    attention, x, memory = nn.MultiHeadAttention(8, 2, 0.3), dygrad.randn([2, 3, 8]), dygrad.randn([2, 5, 8])
    keeps = dygrad.to_tensor([1, 1, 0, 1, 0])
    dygrad.seed(3)
    fused = attention(x, memory, memory, keeps)
    attention.need_weights = True
    dygrad.seed(3)
    out, weights = attention(x, memory, memory, keeps == 1)
    assert_close(out, fused)
    assert weights.shape == [2, 2, 3, 5] and not weights.numpy()[..., [2, 4]].any()
    assert_close(attention.eval()(x, memory, memory, keeps)[1].sum(-1), dygrad.ones([2, 2, 3]))


@pytest.mark.parametrize("before", [False, True])
def test_decoding_with_a_cache_agrees_with_a_causal_mask(before):
    model = nn.Transformer(8, 2, 1, 2, 16, normalize_before=before).eval()
    source, target = dygrad.randn([2, 5, 8]), dygrad.randn([2, 4, 8])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(4))
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for position in range(4):
        step, cache = model.decoder(target[:, position : position + 1], memory, cache=cache)
        assert_close(step[:, 0], whole[:, position])
    assert cache[1][0].k.shape == [2, 2, 4, 4]


def test_the_layers_of_a_stack_have_weights_of_their_own():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, bias_attr=[None, False]), 2)
    first, second = encoder.layers
    assert not np.array_equal(first.linear1.weight.numpy(), second.linear1.weight.numpy())
    assert second.linear1.bias is None and second.self_attn.q_proj.bias is not None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MultiHeadAttention(8, 3), "num_heads must divide"),
        (lambda: nn.MultiHeadAttention(8, 2)(dygrad.ones([3, 8])), "query must be"),
        (lambda: nn.MultiHeadAttention(8, 2)(dygrad.ones([1, 3, 8]), attn_mask=dygrad.ones([2])), "the mask"),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, activation="rule"), "activation"),
        (lambda: nn.TransformerDecoderLayer(8, 2, 16, bias_attr=[None, None]), "3 items"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_dropout_keeps_the_mean_and_follows_the_seed():
    x = dygrad.ones([1, 300, 2, 1])
    out = F.scaled_dot_product_attention(x, x, x, dropout_p=0.4).numpy()
    assert abs(out.mean() - 1) < 0.02 and 0.03 < out.std() < 0.07
    assert not F.scaled_dot_product_attention(x, x, x, dropout_p=1.0).numpy().any()
    first, second, other = (flash_attention(x, x, x, 0.4, fixed_seed_offset=[5, n])[0] for n in (1, 1, 2))
    assert first.tolist() == second.tolist() != other.tolist()


def test_fused_linear_may_store_its_weight_transposed():
    layer, x = FusedLinear(3, 4, transpose_weight=True), dygrad.randn([2, 3])
    assert layer.weight.shape == [4, 3]
    assert_close(layer(x), x @ layer.weight.T + layer.bias)
