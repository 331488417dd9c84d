"""A shared opening that is read once, against each sequence read alone."""

import pytest
import torch

from pipeline.config.catalogue import catalogue
from pipeline.evaluation import classifier, scoring
from pipeline.evaluation.classifier import Classifier
from pipeline.evaluation.inputs import Encoded
from pipeline.evaluation.trees import Tree
from pipeline.models.base import build_model
from tests.helpers import MODELS, randomise

PASSAGE = list(range(3, 23))
ENDINGS = [[[5, 6, 2], [7, 2], [5, 6, 2], [5, 8, 9, 2]], [[1, 2], [3, 2], [4, 2], [9, 9, 9, 2]]]  # two are the same


def test_a_tree_holds_the_stem_once():
    tree = Tree.of([[1, 2, 3], [1, 2], [1, 2, 4, 5]])
    assert tree == Tree([1, 2, 3, 4, 5], [0, 1, 2, 2, 3], [0, 0, 1, 3, 3], [[0, 1, 2], [0, 1], [0, 1, 3, 4]])


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("lm_weight", [0, 0.5])
def test_choices_that_share_their_passage_give_the_loss_and_gradients_of_plain_sequences(family, lm_weight):
    model = randomise(Classifier(build_model(MODELS[family], 30, 0), catalogue().tasks["race"], 0.0, 0)).double()
    batch = [Encoded([PASSAGE[n:] + end for end in ends], False) for n, ends in zip((0, 6), ENDINGS, strict=True)]
    fast, plain = model.loss(batch, torch.tensor([1.0, 3]), lm_weight), 0
    for example, label in zip(batch, (1, 3), strict=True):
        tokens = list(map(torch.tensor, example.sequences))
        states = [model.model(each[None])[0] for each in tokens]
        plain -= torch.cat([model.head(each[-1]) for each in states]).log_softmax(0)[label]
        plain += (
            lm_weight * sum(model.model.losses(h[:-1], t[1:]).mean() for h, t in zip(states, tokens, strict=True)) / 4
        )
    assert classifier.reads_trees(model.model)
    found = [(loss, *torch.autograd.grad(loss, list(model.parameters()))) for loss in (fast, plain)]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "lstm"])
@pytest.mark.parametrize("length", [128, 22])  # the second cuts some contexts, each at its own place
def test_continuations_of_one_context_are_scored_as_each_alone(family, length):
    model = randomise(build_model(MODELS[family], 30, 0)).eval()
    requests = [(PASSAGE, end) for end in [[4], [], *ENDINGS[0], *ENDINGS[1], [4]]] + [(PASSAGE[:2], [7, 7])] * 2
    together = scoring.score_tokens(model, requests, length, banned=[1, 2])
    for (before, after), found in zip(requests, together, strict=True):
        window = torch.tensor((before + after)[-length - 1 :])
        logits = model.logits(model(window[None, :-1])[0, len(window) - 1 - len(after) :]).log_softmax(-1)
        assert found.each == pytest.approx(logits[range(len(after)), after].tolist(), abs=1e-5)
        assert list(found.guesses) == logits.argmax(1).tolist()
