# What to run. docs/settings.md explains every key.
# Later levels override earlier ones: study, the profile's changes to it, run, the profile's changes to that, row.
profile: quick # smoke, quick or small
seeds: 4

# The values outside `profiles` are those of `quick`.
studies:
  gpt1:
    paper: gpt1
    corpus: {source: sotu, held_out: 0.15}
    tokenizer: {vocabulary: 1024, normalise: nfkc-lowercase}
    probes: {train: 10000, test: 2000, words: 10}
    model: {family: gpt1, layers: 2, width: 64, heads: 4, inner: 256, context: 32, dropout: 0.0, init_std: 0.1}
    pretrain: {steps: 1000, batch: 32, length: 32, lr: 8e-3, warmup: 0.3, snapshots: 4}
    finetune: {epochs: 1, batch: 32, length: 32, examples: 10000, lr: 8e-3, warmup: 0.2, lm_weight: 0.5}
    tasks: [word-order, rotten-tomatoes]
    layer_transfer: {row: full, tasks: [word-order]}
    zero_shot: {tasks: [word-order, rotten-tomatoes, continuation], examples: 400}
    rows:
      full: {run: gpt1-transformer, label: Transformer w/ aux LM (full)}
      no-pretraining: {run: gpt1-transformer, label: Transformer w/o pre-training, finetune: {transfer: none}}
      no-aux-lm: {run: gpt1-transformer, label: Transformer w/o aux LM, finetune: {lm_weight: 0}}
      lstm: {run: gpt1-lstm, label: LSTM w/ aux LM}
    claims:
      pretraining-helps: {better: full, worse: no-pretraining, column: word-order, paper_column: Avg. Score}
      transformer-beats-lstm: {better: full, worse: lstm, column: word-order, paper_column: Avg. Score}
      # The paper says this of its large tasks only.
      aux-lm-helps: {better: full, worse: no-aux-lm, column: word-order, paper_column: MNLI}

runs:
  gpt1-transformer: {study: gpt1}
  gpt1-lstm: {study: gpt1, model: {family: lstm, layers: 1, inner: 128}, pretrain: {lr: 1.6e-2}}

profiles:
  quick: # each row has the best of the same three fine-tuning rates on pilot seeds: docs/gpt1.md
    studies: {gpt1: {rows: {no-aux-lm: {finetune: {lr: 2e-3}}}}}

  smoke: # every stage for a few steps, for the tests; its numbers mean nothing
    seeds: 2
    studies:
      gpt1:
        corpus: {held_out: 0.02}
        tokenizer: {vocabulary: 400, characters: 100000}
        probes: {train: 64, test: 48}
        model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
        pretrain: {steps: 20, batch: 8, snapshots: 2, valid_batches: 2}
        finetune: {examples: 64}
        tasks: [word-order, adjacent, continuation, rotten-tomatoes]
        zero_shot: {examples: 32}
    runs:
      gpt1-lstm: {model: {inner: 24}}

  small: # the papers' own tasks; it downloads what LM_ABLATE_DATA lacks
    seeds: 6
    studies:
      gpt1:
        corpus: {source: novels}
        tokenizer: {vocabulary: 4096}
        probes: {train: 8000, test: 3000, words: 12}
        model: {layers: 4, width: 128, inner: 512, context: 128, init_std: 0.05}
        pretrain: {steps: 2500, batch: 16, length: 128, lr: 3e-3, snapshots: 5, valid_batches: 32}
        finetune: {length: 128, examples: 6000, lr: 1e-3}
        tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, wnli, snli, scitail, race, imdb, rotten-tomatoes,
                word-order, adjacent, continuation]
        optional_tasks: [story-cloze]
        layer_transfer: {tasks: [mnli, race, word-order]}
        zero_shot: {tasks: [cola, sst2, race, dprd], examples: 1100}
        claims:
          pretraining-helps: {column: Avg. Score}
          transformer-beats-lstm: {column: Avg. Score}
          aux-lm-helps: {column: MNLI}
          pretraining-helps-word-order:
            {better: full, worse: no-pretraining, column: word-order, paper_column: Avg. Score}
    runs:
      gpt1-lstm: {model: {inner: 368}, pretrain: {lr: 8e-3}}
