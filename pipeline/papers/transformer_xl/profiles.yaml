# What each profile changes in this paper's studies, runs and sweeps. ../profiles.yaml describes the profiles.

smoke:
  studies:
    intro:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      model: {width: 16, heads: 2, inner: 32}
      pretrain: {steps: 10, batch: 8, valid_batches: 2}
      perplexity: {characters: 100}
    txl:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
      pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
      perplexity: {characters: 100, lengths: [8, 24]}
      recl: {longest: 12}
      speed: {lengths: [16], repeats: 1}
      rows: {long-segment: {enabled: true}, long-segment-half: {enabled: true}}
      claims: {recurrence-helps-at-equal-memory: {enabled: true}, longer-attention-helps: {enabled: true}}
    txl-shuffled:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
      pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
      perplexity: {characters: 100}
    txl-planted: {pretrain: {steps: 10, snapshots: 1}}
  runs:
    txl-half-equal: {pretrain: {batch: 16}}
    txl-lstm: {model: {inner: 24}}
    txl-long-segment: {enabled: true, pretrain: {steps: 8}}
    txl-long-segment-half: {enabled: true, pretrain: {steps: 8}}

small:
  studies:
    intro: {enabled: false}
    txl-code:
      enabled: true
      tuning: {pretrain: {trials: 3, space: {lr: [0.667, 1, 1.5]}}, relative_lr: true}
      scales: {1M: {pretrain: {steps: 1000}}, 3M: {pretrain: {steps: 3000}}, 9M: {pretrain: {steps: 9000}}}
    txl-prose: {enabled: true, tuning: {pretrain: {trials: 3, space: {lr: [0.667, 1, 1.5]}}, relative_lr: true}}
    txl:
      corpus: {source: novels}
      tokenizer: {vocabulary: 2048}
      model: {memory: 16, layers: 3, width: 96, inner: 384}
      pretrain: {steps: 1000, batch: 64, length: 16, lr: 5e-3}
      tuning: {pretrain: {trials: 3, space: {lr: [0.5, 1, 2]}}, relative_lr: true}
      perplexity: {characters: 16000, lengths: [16, 24, 32, 48], stride: 2, streams: 128}
      recl: {first: 8, step: 8, longest: 48}
      speed: {lengths: [100, 225, 350, 475]}
      rows: {long-segment: {enabled: true}, long-segment-half: {enabled: true}}
      claims: {recurrence-helps-at-equal-memory: {enabled: true}}
    txl-shuffled:
      corpus: {source: novels}
      tokenizer: {vocabulary: 2048}
      model: {memory: 16, layers: 3, width: 96, inner: 384}
      pretrain: {steps: 1500, batch: 64, length: 16}
      tuning: {pretrain: {trials: 3, space: {lr: [2.5e-3, 5e-3, 1e-2]}}}
      perplexity: {characters: 16000, lengths: [16, 24, 32, 48], stride: 2, streams: 128}
  runs:
    txl-half-equal: {pretrain: {batch: 128}}
    txl-large: {model: {layers: 4}}
    txl-lstm: {model: {inner: 246}}
    txl-long-segment: {enabled: true, pretrain: {length: 22, steps: 727}}
    txl-long-segment-half: {enabled: true, pretrain: {length: 22, steps: 727}}
  sweeps:
    memory-txl: {grid: {model: {memory: [0, 4, 16, 48]}}}
    attention-length: {grid: {perplexity: {length: [8, 16, 32, 48]}}}
    lstm-vs-transformer: # against three Transformer layers
      points:
        - {run: txl, model: {width: 48, inner: 192}}
        - {run: txl, model: {width: 64, inner: 256}}
        - {run: txl, model: {width: 96, inner: 384}}
        - {run: txl-lstm, model: {width: 48, inner: 124}}
        - {run: txl-lstm, model: {width: 64, inner: 166}}
        - {run: txl-lstm, model: {width: 96, inner: 246}}

released: # Transformer-XL's ablated models were not released.
  studies: {intro: {enabled: false}, txl: {enabled: false}, txl-shuffled: {enabled: false}, txl-planted: {enabled: false}}

gpu: # The code has about 17M tokens, so its largest scale reads it over twice.
  studies:
    intro: {enabled: false}
    txl: {enabled: false}
    txl-shuffled: {enabled: false}
    txl-code:
      enabled: true
      model: {dropout: 0.1, init_std: 0.02}
      pretrain: {batch: 128}
      perplexity: {characters: 8000, streams: 128}
      tuning: {pretrain: {trials: 3, space: {lr: [0.25, 0.5, 1]}}, relative_lr: true}
      scales:
        12M: {model: {layers: 3, width: 128, heads: 4, inner: 512}, pretrain: {steps: 3000},
              runs: {txl-code-lstm: {model: {layers: 1}}, txl-code-lstm-no-state: {model: {layers: 1}}}}
        25M: {model: {layers: 4, width: 192, heads: 6, inner: 768}, pretrain: {steps: 6000},
              runs: {txl-code-lstm: {model: {layers: 1}}, txl-code-lstm-no-state: {model: {layers: 1}}}}
        41M: {model: {layers: 6, width: 256, heads: 8, inner: 1024}, pretrain: {steps: 10000},
              runs: {txl-code-lstm: {model: {layers: 1}}, txl-code-lstm-no-state: {model: {layers: 1}}}}
    txl-prose:
      enabled: true
      corpus: {source: wikitext-103}
      tokenizer: {vocabulary: 8192}
      model: {init_std: 0.02}
      pretrain: {batch: 128}
      perplexity: {characters: null, streams: 128}
      tuning: {pretrain: {trials: 3, space: {lr: [0.25, 0.5, 1]}}, relative_lr: true}
      scales:
        12M: {model: {layers: 3, width: 128, heads: 4, inner: 512}, pretrain: {steps: 3000},
              runs: {txl-prose-lstm: {model: {layers: 1}}, txl-prose-lstm-no-state: {model: {layers: 1}}}}
        37M: {model: {layers: 4, width: 192, heads: 6, inner: 768}, pretrain: {steps: 9000},
              runs: {txl-prose-lstm: {model: {layers: 1}}, txl-prose-lstm-no-state: {model: {layers: 1}}}}
        111M: {model: {layers: 6, width: 256, heads: 8, inner: 1024}, pretrain: {steps: 27000},
               runs: {txl-prose-lstm: {model: {layers: 1}}, txl-prose-lstm-no-state: {model: {layers: 1}}}}

# The 128M model is the 151M model with 7 layers. Large has 16 layers, which give the published 257M.
# PTB and WikiText-2 use 14 layers of width 380. The paper publishes none of these shapes.
paper:
  studies:
    intro: {enabled: false}
    txl:
      corpus: {source: wikitext-103}
      tokenizer: {kind: word, vocabulary: null}
      model: {memory: 128, layers: 7, width: 410, heads: 10, inner: 2100, dropout: 0.1, attention_dropout: 0,
              init_std: 0.02, adaptive: {cutoffs: [20000, 40000, 200000]}}
      pretrain: {steps: 200000, batch: 60, length: 128, lr: 2.5e-4, warmup: 0}
      perplexity: {characters: null, lengths: [128, 256, 300, 450, 500, 640], streams: 128}
      recl: {first: 100, step: 100, longest: 1000}
      speed: {lengths: [800, 1800, 2800, 3800]}
      rows: {long-segment: {enabled: true}, long-segment-half: {enabled: true}}
      claims: {recurrence-helps-at-equal-memory: {enabled: true}, longer-attention-helps: {enabled: true}}
    txl-shuffled:
      corpus: {source: one-billion-word, shuffle_sentences: false} # it comes shuffled
      tokenizer: {kind: word, vocabulary: null, min_count: 3}
      model: {memory: 32, layers: 20, width: 1024, heads: 8, inner: 4096, init_std: 0.02,
              adaptive: {cutoffs: [60000, 100000, 640000], shrink: 4, tie_projections: false}}
      pretrain: {steps: 400000, batch: 224, length: 32, lr: 2.5e-4, warmup: 0.05}
      perplexity: {characters: null, lengths: [32, 128], segment: 32, clamp_ratio: null, streams: 128}
    txl-ptb:
      {enabled: true, pretrain: {steps: 20000, batch: 32, length: 70, lr: 3e-4},
       perplexity: {lengths: [512], clamp: 186},
       model: {memory: 70, layers: 14, width: 380, heads: 10, inner: 900, dropout: 0.3, init_std: 0.02,
               adaptive: {cutoffs: [], shrink: 1}}}
    txl-wikitext2:
      {enabled: true, pretrain: {steps: 40000, batch: 32, length: 70, lr: 3e-4},
       perplexity: {lengths: [512], clamp: 186},
       model: {memory: 70, layers: 14, width: 380, heads: 10, inner: 900, dropout: 0.3, init_std: 0.02,
               adaptive: {cutoffs: [], shrink: 1}}}
    txl-enwik8:
      {enabled: true, perplexity: {lengths: [2100], segment: 80, clamp: 820},
       model: {memory: 512, layers: 12, width: 512, heads: 8, inner: 2048, attention_dropout: 0, init_std: 0.02},
       pretrain: {steps: 400000, batch: 22, length: 512, lr: 2.5e-4, warmup: 0, weight_decay: 0}}
    txl-wikitext103: {enabled: true, rows: {large: {enabled: true}}}
    txl-text8: {enabled: true, pretrain: {accumulate: 16}}
    txl-1bw: {enabled: true}
  runs:
    txl-large: {model: {layers: 16, memory: 150}, pretrain: {length: 150}}
    txl-half-equal: {pretrain: {batch: 120}}
    txl-lstm: {model: {inner: 2048, init_std: 0.02, adaptive: {cutoffs: []}}, pretrain: {lr: 1e-3}}
    txl-long-segment: {enabled: true, pretrain: {length: 176, steps: 145455}}
    txl-long-segment-half: {enabled: true, pretrain: {length: 172, steps: 148837}}
    txl-wikitext103-large: {enabled: true}
  sweeps: # they are not in the paper
    memory-txl: {enabled: false}
    attention-length: {enabled: false}
    lstm-vs-transformer: {enabled: false}

# The pilots behind `intro`: validation loss in nats per token, on two pilot seeds. The middle value was chosen.
#                     by learning rate                           by init_std
# Transformer-XL      5.6e-3 3.644, 8e-3 3.589, 1.1e-2 3.599     0.025 3.620, 0.05 3.589, 0.1 3.598
# No recurrence       8e-3 3.7240, 1.1e-2 3.7236, 1.6e-2 3.801   0.025 3.761, 0.05 3.724, 0.1 3.727 (all at 8e-3)
# Absolute positions  5.6e-3 3.833, 8e-3 3.793, 1.1e-2 3.815     0.05 3.801, 0.1 3.793, 0.2 4.356
# LSTM                1.6e-2 3.523, 2.3e-2 3.472, 3.2e-2 3.474   0.1 3.541, 0.2 3.472, 0.4 3.480
