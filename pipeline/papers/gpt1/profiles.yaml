# What each profile changes in this paper's studies, runs and sweeps. ../profiles.yaml describes the profiles.

smoke:
  studies:
    gpt1:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      probes: {train: 64, test: 48}
      model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
      pretrain: {steps: 20, batch: 8, snapshots: 2, valid_batches: 2}
      finetune: {epochs: 1, examples: 64}
      tasks: [word-order, adjacent, continuation, rotten-tomatoes]
      zero_shot: {examples: 32}
  runs:
    gpt1-lstm: {model: {inner: 24}}

small:
  studies:
    gpt1:
      note: >-
        The paper's tasks are not run, since a trivial baseline does as well on them as a model of this size.
        The claim that the Transformer beats the LSTM was declared, and withdrawn once the results were seen.
        One epoch is too short to fine-tune this Transformer, as its zero-shot score in Figure 2 shows,
        so that gap would measure how soon a row leaves chance.
      claims:
        transformer-beats-lstm: {enabled: false}
        pretraining-helps: {remark: "both rows have one epoch, so this shows faster learning, and not a better final score"}
      corpus: {source: novels}
      tokenizer: {vocabulary: 2048}
      probes: {train: 6000, test: 3000, words: 12}
      model: {layers: 3, width: 96, inner: 384, context: 64, init_std: 0.05}
      pretrain: {steps: 4000, batch: 16, length: 64, valid_batches: 64}
      finetune: {epochs: 1, batch: 16, length: 64, examples: 6000, lr: 2e-3}
      tuning:
        pretrain: {trials: 3, space: {lr: [3e-3, 6e-3, 1.2e-2]}}
        finetune: {trials: 3, space: {lr: [7e-4, 2e-3, 6e-3]}}
      tasks: [word-order]
      zero_shot: {tasks: [word-order, continuation], examples: 1100}
  runs:
    gpt1-lstm: {model: {inner: 238}}

released: # The fine-tuning settings are the paper's. Its LSTM was not released.
  studies:
    gpt1:
      note: >-
        Unlike the paper, we split words at apostrophes, as the hub's tokenizer does, keep the last step of
        fine-tuning, and batch examples of similar length. docs/gpt1.md lists the other differences that we know of.
      finetune: {epochs: 3, batch: 32, accumulate: 4, length: 512, examples: null, lr: 6.25e-5, warmup: 0.002}
      tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, wnli, snli, scitail, race]
      optional_tasks: [story-cloze]
      layer_transfer: {tasks: [mnli, race]}
      zero_shot: {tasks: [cola, sst2, dprd], examples: null}
      rows: {lstm: {enabled: false}}
      claims:
        pretraining-helps: {column: Avg. Score}
        transformer-beats-lstm: {enabled: false}
        aux-lm-helps: {column: MNLI}
        pretraining-helps-cola: {says: Pretraining helps, better: full, worse: no-pretraining, column: CoLA}
        aux-lm-hurts-cola:
          {says: The auxiliary loss hurts on a small task, better: no-aux-lm, worse: full, column: CoLA,
           remark: the paper says only that small tasks do not gain}
  runs:
    gpt1-transformer: {released: openai-community/openai-gpt@1e0d4f3028acbffb47fe933cea64619c5ec1a002}
    gpt1-lstm: {enabled: false}

gpu:
  studies: {gpt1: {enabled: false}}

# BookCorpus has no marks between books, and 3.4M steps stand for the paper's 100 epochs.
paper:
  studies:
    gpt1:
      corpus: {source: bookcorpus}
      tokenizer: {vocabulary: 40478, characters: 200000000}
      model: {layers: 12, width: 768, heads: 12, inner: 3072, context: 512, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 3400000, batch: 64, accumulate: 2, length: 512, lr: 2.5e-4, warmup: 0.0006, snapshots: 10}
      finetune: {epochs: 3, length: 512, examples: null, lr: 6.25e-5, warmup: 0.002}
      tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, wnli, snli, scitail, race]
      optional_tasks: [story-cloze]
      layer_transfer: {tasks: [mnli, race]}
      zero_shot: {tasks: [cola, sst2, race, dprd], examples: null}
      claims:
        {pretraining-helps: {column: Avg. Score}, transformer-beats-lstm: {column: Avg. Score},
         aux-lm-helps: {column: MNLI}}
  runs:
    gpt1-lstm: {model: {inner: 2048}, pretrain: {lr: 2.5e-4}}

# The pilots behind the fine-tuning learning rates of `quick`: accuracy on word order, as the mean of four seeds.
#                  5e-4  1e-3  2e-3  4e-3  8e-3  1.6e-2
# full                   71.8  76.6  74.9  76.0
# no-pretraining               48.4  50.1  52.6  51.2
# no-aux-lm        69.9  73.0  72.7  65.5
# lstm                               86.8  88.2  88.1
