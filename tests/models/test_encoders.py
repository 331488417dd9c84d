"""XLNet and BERT against transformers, and what must hold of their masks."""

import pytest
import torch
import torch.nn.functional as F
from transformers import BertConfig, BertForPreTraining, XLNetConfig, XLNetLMHeadModel

from pipeline.config.settings import Model
from pipeline.evaluation.attention_maps import maps_of
from pipeline.exchange.layouts import other_way, views
from pipeline.models.base import build_model, count_parameters
from pipeline.models.bert import BERT
from pipeline.models.encoder import Text
from pipeline.models.span import pick
from tests.helpers import ENCODERS, randomise

V, SEP, CLS, MASK = 40, 37, 38, 39
D, H = 24, 4
SIZES = {"layers": 3, "width": D, "heads": H, "inner": 48, "dropout": 0.0}
LENGTHS = torch.tensor([12, 10, 12, 9])


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def pairs():
    """Four rows `A SEP B SEP CLS PAD...`, with their segments and their real positions."""
    tokens, place, first = torch.randint(SEP, (4, 12)), torch.arange(12), torch.tensor([[7], [6], [5], [5]])
    end = LENGTHS[:, None]
    tokens[(place == first) | (place == end - 2)], tokens[place == end - 1] = SEP, CLS
    return tokens, (place > first).long() + (place == end - 1), place < end


def copy_weights(ours, reference):
    weights = {key: each for item in ours.named_parameters() for key, each in views(ours.config, *item).items()}
    theirs = dict(reference.named_parameters())
    assert set(weights) == set(theirs)
    for name, tensor in weights.items():
        theirs[name].data.copy_(other_way(name, tensor))
    return reference.eval()


def assert_same_gradients(ours, reference):
    gradients = {
        k: t for n, p in ours.named_parameters() if p.grad is not None for k, t in views(ours.config, n, p.grad).items()
    }
    for name, parameter in reference.named_parameters():
        assert parameter.grad.abs().max() > 1e-5 or name.endswith("key.bias"), name  # the softmax ignores that one
        close(other_way(name, gradients[name]), parameter.grad)


def xlnet_and_reference(memory=0, **options):
    ours = randomise(build_model(Model(family="xlnet", memory=memory, **SIZES), V, 0))
    config = XLNetConfig(
        vocab_size=V,
        d_model=D,
        n_layer=3,
        n_head=H,
        d_inner=48,
        ff_activation="gelu_new",
        mem_len=memory or None,
        **options,
    )
    return ours, copy_weights(ours, XLNetLMHeadModel(config))


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("size", [0, 7])
def test_xlnet_logits_memory_and_gradients_match_the_reference(bidirectional, size):
    ours, reference = xlnet_and_reference(size, bi_data=bidirectional, reuse_len=4)
    backwards, memory, mems = torch.tensor([False, False, bidirectional, bidirectional]), [], None
    for _ in range(3):  # the memory is empty, then part full, then trimmed
        tokens, segments, real = pairs()
        places = torch.stack([1 + torch.randperm(4)[:3] for _ in range(4)])
        order = torch.zeros_like(tokens).scatter(1, places, torch.tensor([[2, 4, 5]] * 4)) + 3 * (tokens >= SEP)
        hidden = (order[:, None] >= order[..., None]) & (order[:, None] > 0)  # from the query stream
        hidden &= ~((order[:, None] == order[..., None]) & ~torch.eye(12, dtype=bool))  # SEP and CLS come at once
        expected = reference(
            tokens,
            token_type_ids=segments,
            attention_mask=real.float(),
            perm_mask=hidden.float(),
            target_mapping=F.one_hot(places, 12).float(),
            labels=pick(tokens, places),
            mems=mems,
            use_mems=bool(size),
        )
        text = Text(tokens, LENGTHS, order, backwards, reuse=4)
        everything, _ = ours.encode(text, None, places, memory)
        states, memory = ours.encode(text, places[:, :0], places, memory)
        (ours.losses(states.flatten(0, 1), pick(tokens, places).flatten()).mean() + expected.loss).backward()
        mems = expected.mems
        close(ours.logits(states), expected.logits)
        close(everything[:, 12:], states)
        close(memory, [each.transpose(0, 1) for each in mems or []])
    assert_same_gradients(ours, reference)


def test_xlnets_content_stream_matches_the_reference_padded_on_the_left():
    ours, reference = xlnet_and_reference()
    tokens, segments, real = pairs()

    def left(rows):
        return torch.stack([row.roll(12 - int(length), 0) for row, length in zip(rows, LENGTHS, strict=True)])

    expected = reference(left(tokens), token_type_ids=left(segments), attention_mask=left(real).float()).logits
    close(ours.logits(ours.encode(Text(tokens, LENGTHS))[0])[real], expected[left(real)])
    close(ours.logits(ours.encode(Text(tokens, LENGTHS), LENGTHS[:, None] - 1)[0]), expected[:, -1:])
    theirs = reference.transformer(tokens[:1], token_type_ids=segments[:1], output_attentions=True).attentions
    close(maps_of(ours, tokens[0].tolist()).float(), torch.cat(theirs))


def test_bert_logits_and_gradients_match_the_reference_which_has_cls_first():
    ours = randomise(build_model(Model(family="bert", context=12, **SIZES), V, 0))
    config = BertConfig(
        vocab_size=V,
        hidden_size=D,
        num_hidden_layers=3,
        num_attention_heads=H,
        intermediate_size=48,
        max_position_embeddings=12,
        pad_token_id=None,
    )
    reference = copy_weights(ours, BertForPreTraining(config))
    (tokens, segments, real), follows = pairs(), torch.tensor([0, 1, 1, 0])
    places = torch.tensor([[0, 3], [1, 7], [2, 8], [4, 6]])
    targets, masked = pick(tokens, places), tokens.scatter(1, places, MASK)
    expected = reference(
        F.pad(masked, (1, -1), value=CLS),
        attention_mask=real.long(),
        token_type_ids=F.pad(segments.clamp(max=1), (1, -1)),
        labels=torch.full_like(tokens, -100).scatter(1, places + 1, targets),
        next_sentence_label=1 - follows,
    )
    states = ours.encode(Text(masked, LENGTHS), torch.cat([LENGTHS[:, None] - 1, places], 1))[0]
    logits, relation = ours.logits(states[:, 1:]), ours.next_sentence(ours.pooler(states[:, 0]))
    (F.cross_entropy(logits.mT, targets) + F.cross_entropy(relation, follows) + expected.loss).backward()
    close(logits, pick(expected.prediction_logits, places + 1))
    close(relation.flip(1), expected.seq_relationship_logits)
    close(pick(ours.encode(Text(masked, LENGTHS))[0], places), states[:, 1:])
    assert_same_gradients(ours, reference)


def test_bert_at_the_papers_size_has_the_parameters_of_the_reference():
    with torch.device("meta"):
        ours = BERT(Model(family="bert", layers=12, width=768, heads=12, inner=3072, context=512), 30522)
        assert count_parameters(ours) == count_parameters(BertForPreTraining(BertConfig()))


def test_in_its_short_start_bert_sees_only_what_is_near():
    model = randomise(build_model(ENCODERS["bert"], V, 0))  # two layers reach twice as far
    tokens = torch.tensor([[*range(10), SEP, CLS]])
    one, other = (
        model.encode(Text(t, near=torch.tensor([1])))[0] for t in (tokens, tokens.masked_fill(tokens == 5, 20))
    )
    assert (one != other).any(-1)[0].nonzero().flatten().tolist() == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("precision", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_target_that_sees_nothing_leaks_no_token_and_stays_finite(precision, autocast):
    model = randomise(build_model(Model(family="xlnet", **SIZES), V, 0)).to(torch.float32 if autocast else precision)
    order = places = torch.arange(12).expand(4, -1)  # every token is a target, so nothing precedes the first
    logits = []
    for tokens, *_ in (pairs(), pairs()):
        with torch.autocast("cpu", precision, enabled=autocast and precision != torch.float32):
            states = model.encode(Text(tokens, LENGTHS, order), places[:, :0], places[:, :9])[0]
            logits.append(model.logits(states))
            loss = F.cross_entropy(logits[-1].mT, tokens[:, :9])
        loss.backward()
        assert loss.isfinite() and all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
    assert torch.equal(logits[0][:, 0], logits[1][:, 0]) and not torch.equal(logits[0][:, 1], logits[1][:, 1])
