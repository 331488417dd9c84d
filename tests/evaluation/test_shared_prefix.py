"""Computing a shared prefix once gives the same results as reading each sequence alone."""

import pytest
import torch

from pipeline.config.catalogue import catalogue
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.evaluation.inference.shared_prefix import PackedRow, can_share_prefix
from pipeline.models.base import build_model
from tests.helpers import MODELS, randomise

PASSAGE = list(range(3, 23))
CHOICES = [[5, 6, 2], [7, 2], [5, 6, 2], [5, 8, 9, 2]]  # Two of these are the same.
OTHER_CHOICES = [[1, 2], [3, 2], [4, 2], [9, 9, 9, 2]]


def test_packed_row_holds_the_shared_prefix_once():
    assert PackedRow.pack([[1, 2, 3], [1, 2], [1, 2, 4, 5]]) == PackedRow(
        tokens=[1, 2, 3, 4, 5],
        positions=[0, 1, 2, 2, 3],
        continuation_ids=[0, 0, 1, 3, 3],
        sequence_columns=[[0, 1, 2], [0, 1], [0, 1, 3, 4]],
    )


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("lm_weight", [0, 0.5])
def test_choices_that_share_a_passage_give_the_loss_and_gradients_of_separate_sequences(family, lm_weight):
    network = build_model(MODELS[family], 30, 0)
    assert can_share_prefix(network)
    classifier = randomise(Classifier(network, catalogue().tasks["race"], 0.0, 0)).double()
    batch = [
        EncodedExample([PASSAGE + choice for choice in CHOICES], False),
        EncodedExample([PASSAGE[6:] + choice for choice in OTHER_CHOICES], False),
    ]
    labels = [1, 3]
    packed_loss = classifier.loss(batch, torch.tensor(labels).float(), lm_weight)

    reference_loss = 0
    for example, label in zip(batch, labels, strict=True):
        logits = []
        for tokens in map(torch.tensor, example.sequences):
            states = network(tokens[None])[0]
            logits.append(classifier.head(states[-1]))
            reference_loss += lm_weight * network.losses(states[:-1], tokens[1:]).mean() / len(example.sequences)
        reference_loss -= torch.cat(logits).log_softmax(0)[label]

    torch.testing.assert_close(packed_loss, reference_loss)
    parameters = list(classifier.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(packed_loss, parameters), torch.autograd.grad(reference_loss, parameters)
    )


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "lstm"])
@pytest.mark.parametrize("length", [128, 22])  # A window of 22 cuts some contexts, at different positions.
def test_continuations_of_one_context_get_the_same_scores_together_as_alone(family, length):
    model = randomise(build_model(MODELS[family], 30, 0)).eval()
    requests = [(PASSAGE, continuation) for continuation in [[4], [], *CHOICES, *OTHER_CHOICES, [4]]]
    requests += [(PASSAGE[:2], [7, 7])] * 2
    scores = score_tokens(model, requests, length, banned=[1, 2])
    for (context, continuation), score in zip(requests, scores, strict=True):
        window = torch.tensor((context + continuation)[-length - 1 :])
        states = model(window[None, :-1])[0, len(window) - 1 - len(continuation) :]
        log_probabilities = model.logits(states).log_softmax(-1)
        expected = log_probabilities[range(len(continuation)), continuation].tolist()
        assert score.token_log_probabilities == pytest.approx(expected, abs=1e-5)
        assert list(score.greedy_tokens) == log_probabilities.argmax(1).tolist()
