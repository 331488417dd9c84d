"""XLNet and BERT match transformers, and their attention masks hide what they must."""

import pytest
import torch
import torch.nn.functional as F
from transformers import BertConfig, BertForPreTraining, XLNetConfig, XLNetLMHeadModel

from pipeline.config.settings import ModelConfig
from pipeline.evaluation.attention_maps.job import attention_weights
from pipeline.hf.layouts import hf_tensor_views, swap_next_sentence_classes
from pipeline.models.attention_inputs import batched_gather
from pipeline.models.base import build_model, count_parameters
from pipeline.models.bert.model import BERT
from pipeline.models.encoder import EncoderInput
from pipeline.models.xlnet.model import permutation_mask
from tests.helpers import ENCODERS, randomise

V, SEP, CLS, MASK = 40, 37, 38, 39
B, T, D, H = 4, 12, 24, 4
SIZES = {"layers": 3, "width": D, "heads": H, "inner": 48, "dropout": 0.0}
LENGTHS = torch.tensor([12, 10, 12, 9])
CLS_POSITIONS = LENGTHS[:, None] - 1


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


def random_pairs():
    """Return the tokens, segment ids and attention mask of four rows `A SEP B SEP CLS PAD...`."""
    position = torch.arange(T)
    first_sep = torch.tensor([[7], [6], [5], [5]])
    tokens = torch.randint(SEP, (B, T))
    tokens[(position == first_sep) | (position == CLS_POSITIONS - 1)] = SEP
    tokens[position == CLS_POSITIONS] = CLS
    segment_ids = (position > first_sep).long().masked_fill(position == CLS_POSITIONS, 2)
    return tokens, segment_ids, position < LENGTHS[:, None]


def in_reference_layout(config, tensors):
    """Convert our named weights or gradients to the names and shapes of transformers."""
    return {
        reference_name: swap_next_sentence_classes(reference_name, view)
        for name, tensor in tensors
        for reference_name, view in hf_tensor_views(config, name, tensor).items()
    }


def copy_weights(model, reference):
    weights = in_reference_layout(model.config, model.named_parameters())
    reference_parameters = dict(reference.named_parameters())
    assert set(weights) == set(reference_parameters)
    for name, tensor in weights.items():
        reference_parameters[name].data.copy_(tensor)
    return reference.eval()


def assert_same_gradients(model, reference):
    our_gradients = [(name, weight.grad) for name, weight in model.named_parameters() if weight.grad is not None]
    gradients = in_reference_layout(model.config, our_gradients)
    for name, parameter in reference.named_parameters():
        if not name.endswith("key.bias"):  # the softmax ignores this bias, so its gradient is zero
            assert parameter.grad.abs().max() > 1e-5, name
        assert_close(gradients[name], parameter.grad)


def xlnet_and_reference(memory=0, **reference_options):
    model = randomise(build_model(ModelConfig(family="xlnet", memory=memory, **SIZES), V, 0))
    config = XLNetConfig(
        vocab_size=V,
        d_model=D,
        n_layer=3,
        n_head=H,
        d_inner=48,
        ff_activation="gelu_new",
        mem_len=memory or None,
        **reference_options,
    )
    return model, copy_weights(model, XLNetLMHeadModel(config))


def test_the_permutation_mask_gives_the_example_in_its_docstring():
    order = torch.tensor([[2, 0, 1]])
    positions = torch.tensor([[0, 1, 2]])
    content_stream = permutation_mask(order, positions, in_query_stream=torch.full([1, 3], False))
    query_stream = permutation_mask(order, positions, in_query_stream=torch.full([1, 3], True))
    assert content_stream[0].int().tolist() == [[1, 1, 1], [0, 1, 0], [0, 1, 1]]
    assert query_stream[0].int().tolist() == [[0, 1, 1], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("memory_length", [0, 7])
def test_xlnet_logits_memory_and_gradients_match_the_reference(bidirectional, memory_length):
    model, reference = xlnet_and_reference(memory_length, bi_data=bidirectional, reuse_len=4)
    backwards = torch.tensor([False, False, bidirectional, bidirectional])
    memory = []
    reference_memory = None
    for _ in range(3):  # the memory is empty, then partly full, then trimmed
        tokens, segment_ids, attention_mask = random_pairs()
        positions = torch.stack([1 + torch.randperm(4)[:3] for _ in range(B)])
        targets = batched_gather(tokens, positions)
        # The context has rank 0, the three targets have ranks 2, 4 and 5, and SEP and CLS share rank 3.
        order = torch.where(tokens >= SEP, 3, 0).scatter(1, positions, torch.tensor([[2, 4, 5]] * B))

        # The reference's mask is true where the query stream may not look.
        key_rank = order[:, None, :]
        query_rank = order[:, :, None]
        is_own_target = torch.eye(T, dtype=torch.bool) & (key_rank > 0)
        perm_mask = (key_rank > query_rank) | is_own_target
        expected = reference(
            tokens,
            token_type_ids=segment_ids,
            attention_mask=attention_mask.float(),
            perm_mask=perm_mask.float(),
            target_mapping=F.one_hot(positions, T).float(),
            labels=targets,
            mems=reference_memory,
            use_mems=bool(memory_length),
        )
        reference_memory = expected.mems

        text = EncoderInput(tokens, LENGTHS, order, backwards, reuse=4)
        both_streams, _ = model.encode(text, query=positions, memory=memory)
        states, memory = model.encode(text, content=positions[:, :0], query=positions, memory=memory)
        loss = model.losses(states.flatten(0, 1), targets.flatten()).mean()
        (loss + expected.loss).backward()
        assert_close(model.logits(states), expected.logits)
        assert_close(both_streams[:, T:], states)
        assert_close(memory, [layer.transpose(0, 1) for layer in reference_memory or []])
    assert_same_gradients(model, reference)


def test_the_content_stream_of_xlnet_matches_the_reference_which_pads_on_the_left():
    model, reference = xlnet_and_reference()
    tokens, segment_ids, attention_mask = random_pairs()

    def left_padded(rows):
        return torch.stack([row.roll(T - int(length), 0) for row, length in zip(rows, LENGTHS, strict=True)])

    reference_mask = left_padded(attention_mask)
    expected = reference(
        left_padded(tokens), token_type_ids=left_padded(segment_ids), attention_mask=reference_mask.float()
    ).logits
    states, _ = model.encode(EncoderInput(tokens, LENGTHS))
    assert_close(model.logits(states)[attention_mask], expected[reference_mask])
    cls_states, _ = model.encode(EncoderInput(tokens, LENGTHS), content=CLS_POSITIONS)
    assert_close(model.logits(cls_states), expected[:, -1:])
    expected_maps = reference.transformer(tokens[:1], token_type_ids=segment_ids[:1], output_attentions=True).attentions
    assert_close(attention_weights(model, tokens[0].tolist()).float(), torch.cat(expected_maps))


def test_bert_logits_and_gradients_match_the_reference_which_has_cls_first():
    model = randomise(build_model(ModelConfig(family="bert", context=T, **SIZES), V, 0))
    config = BertConfig(
        vocab_size=V,
        hidden_size=D,
        num_hidden_layers=3,
        num_attention_heads=H,
        intermediate_size=48,
        max_position_embeddings=T,
        pad_token_id=None,
    )
    reference = copy_weights(model, BertForPreTraining(config))
    tokens, segment_ids, attention_mask = random_pairs()
    follows = torch.tensor([0, 1, 1, 0])
    positions = torch.tensor([[0, 3], [1, 7], [2, 8], [4, 6]])
    targets = batched_gather(tokens, positions)
    masked_tokens = tokens.scatter(1, positions, MASK)
    expected = reference(
        F.pad(masked_tokens, (1, -1), value=CLS),  # every token moves one position to the right
        attention_mask=attention_mask.long(),
        token_type_ids=F.pad(segment_ids.clamp(max=1), (1, -1)),
        labels=torch.full_like(tokens, -100).scatter(1, positions + 1, targets),
        next_sentence_label=1 - follows,  # in the reference, label 0 means that B follows A
    )

    text = EncoderInput(masked_tokens, LENGTHS)
    states, _ = model.encode(text, content=torch.cat([CLS_POSITIONS, positions], 1))
    logits = model.logits(states[:, 1:])
    next_sentence_logits = model.next_sentence(model.pooler(states[:, 0]))
    loss = F.cross_entropy(logits.mT, targets) + F.cross_entropy(next_sentence_logits, follows)
    (loss + expected.loss).backward()
    assert_close(logits, batched_gather(expected.prediction_logits, positions + 1))
    assert_close(next_sentence_logits.flip(1), expected.seq_relationship_logits)
    all_states, _ = model.encode(text)
    assert_close(batched_gather(all_states, positions), states[:, 1:])
    assert_same_gradients(model, reference)


def test_bert_base_has_as_many_parameters_as_the_reference():
    with torch.device("meta"):
        model = BERT(ModelConfig(family="bert", layers=12, width=768, heads=12, inner=3072, context=512), 30522)
        assert count_parameters(model) == count_parameters(BertForPreTraining(BertConfig()))


def test_a_local_window_limits_how_far_bert_attends():
    model = randomise(build_model(ENCODERS["bert"], V, 0))
    tokens = torch.tensor([[*range(10), SEP, CLS]])
    changed_tokens = tokens.masked_fill(tokens == 5, 20)
    states, _ = model.encode(EncoderInput(tokens, local_window=torch.tensor([1])))
    changed_states, _ = model.encode(EncoderInput(changed_tokens, local_window=torch.tensor([1])))
    affected = (states != changed_states).any(-1)[0]
    assert affected.nonzero().flatten().tolist() == [3, 4, 5, 6, 7]  # each of the two layers reaches one token further


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_fully_masked_target_depends_on_no_token_and_stays_finite(dtype, autocast):
    model = randomise(build_model(ModelConfig(family="xlnet", **SIZES), V, 0))
    if not autocast:
        model.to(dtype)
    positions = torch.arange(T).expand(B, -1)
    order = positions  # the order is left to right, so the first target sees nothing

    def logits_of_random_text():
        tokens, _, _ = random_pairs()
        with torch.autocast("cpu", dtype, enabled=autocast and dtype != torch.float32):
            text = EncoderInput(tokens, LENGTHS, order)
            states, _ = model.encode(text, content=positions[:, :0], query=positions[:, :9])
            logits = model.logits(states)
            loss = F.cross_entropy(logits.mT, tokens[:, :9])
        loss.backward()
        assert loss.isfinite()
        assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
        return logits

    first = logits_of_random_text()
    second = logits_of_random_text()
    assert torch.equal(first[:, 0], second[:, 0])
    assert not torch.equal(first[:, 1], second[:, 1])
