# Studies that params.yaml leaves out. `lm-ablate add NAME` copies one into it, with its runs.
studies:
  txl-code: # Memory, attention length and the LSTM, on text from which a tiny model learns to copy
    paper: transformer-xl
    table: Context
    corpus: {source: python-code, held_out: 0.06}
    tokenizer: {vocabulary: 2048}
    model: {family: txl, memory: 32, layers: 2, width: 96, heads: 4, inner: 384, dropout: 0.0, init_std: 0.05}
    pretrain: {objective: segments, steps: 3000, batch: 32, length: 32, lr: 3e-3, clip: 0.25, weight_decay: 0,
               snapshots: 2, valid_batches: 64}
    perplexity: {characters: 2000, clamp_ratio: 1.33, streams: 128}
    slices: # docs/slices.md
      Repeats: {distance: [1, 64]}
      Repeats 33 to 64 back: {distance: [33, 64]}
      First mentions: {distance: [513, null]}
      Segment's start: {position: [1, 4]}
      Segment's end: {position: [25, 32]}
      Context 17 to 24: {context: [17, 24], runs: [txl-code-no-memory]}
      Context 25 to 32: {context: [25, 32], runs: [txl-code-no-memory]}
      At length 48: {length: 48, runs: [txl-code, txl-code-shaw]}
      At length 64: {length: 64, runs: [txl-code, txl-code-shaw]}
      Far repeats at 64: {distance: [65, 128], length: 64, runs: [txl-code, txl-code-shaw]}
      Far repeats at 128: {distance: [65, 128], length: 128, runs: [txl-code, txl-code-shaw]}
    rows:
      full: {run: txl-code, label: Transformer-XL, perplexity: {lengths: [96, 128, 192, 256]}}
      shaw: {run: txl-code-shaw, label: Shaw's positions, perplexity: {lengths: [96, 128, 192, 256]}}
      no-memory: {run: txl-code-no-memory, label: No memory}
      lstm: {run: txl-code-lstm, label: LSTM}
      lstm-no-state: {run: txl-code-lstm-no-state, label: "LSTM, reset at each segment"}

  txl-prose: # The same measurements on prose
    paper: transformer-xl
    table: Context
    corpus: {source: novels}
    tokenizer: {vocabulary: 2048}
    model: {family: txl, memory: 32, layers: 2, width: 96, heads: 4, inner: 384, dropout: 0.0, init_std: 0.05}
    pretrain: {objective: segments, steps: 3000, batch: 32, length: 32, lr: 3e-3, clip: 0.25, weight_decay: 0,
               snapshots: 2, valid_batches: 64}
    perplexity: {characters: 32000, clamp_ratio: 1.33, streams: 128}
    slices: # docs/slices.md
      Repeats: {distance: [1, 64]}
      Repeats 33 to 64 back: {distance: [33, 64]}
      First mentions: {distance: [513, null]}
      Segment's start: {position: [1, 4]}
      Segment's end: {position: [25, 32]}
      Context 17 to 24: {context: [17, 24], runs: [txl-prose-no-memory]}
      Context 25 to 32: {context: [25, 32], runs: [txl-prose-no-memory]}
      At length 48: {length: 48, runs: [txl-prose, txl-prose-shaw]}
      At length 64: {length: 64, runs: [txl-prose, txl-prose-shaw]}
      Far repeats at 64: {distance: [65, 128], length: 64, runs: [txl-prose, txl-prose-shaw]}
      Far repeats at 128: {distance: [65, 128], length: 128, runs: [txl-prose, txl-prose-shaw]}
    rows:
      full: {run: txl-prose, label: Transformer-XL, perplexity: {lengths: [96, 128, 192, 256]}}
      shaw: {run: txl-prose-shaw, label: Shaw's positions, perplexity: {lengths: [96, 128, 192, 256]}}
      no-memory: {run: txl-prose-no-memory, label: No memory}
      lstm: {run: txl-prose-lstm, label: LSTM}
      lstm-no-state: {run: txl-prose-lstm-no-state, label: "LSTM, reset at each segment"}

  # The rest are Transformer-XL's own rows of its Tables 1 to 5. The first three have a laptop's sizes. The others have
  # the sizes of the authors' scripts, which need GPUs.
  txl-ptb:
    paper: transformer-xl
    table: Table 5
    corpus: {source: ptb}
    tokenizer: {kind: word}
    model: {family: txl, memory: 32, layers: 4, width: 128, inner: 512, init_std: 0.05,
            adaptive: {cutoffs: [1000, 4000], shrink: 2}}
    pretrain: {objective: segments, steps: 2500, batch: 64, length: 32, lr: 3e-3, clip: 0.25}
    perplexity: {lengths: [128], clamp: 85}
    rows: {full: {run: txl-ptb, label: Transformer-XL}}

  txl-wikitext2:
    paper: transformer-xl
    table: WikiText-2
    corpus: {source: wikitext-2}
    tokenizer: {kind: word}
    model: {family: txl, memory: 32, layers: 4, width: 128, inner: 512, init_std: 0.05,
            adaptive: {cutoffs: [2000, 10000], shrink: 2}}
    pretrain: {objective: segments, steps: 2500, batch: 64, length: 32, lr: 3e-3, clip: 0.25}
    perplexity: {lengths: [128], clamp: 85}
    rows: {full: {run: txl-wikitext2, label: Transformer-XL}}

  txl-enwik8:
    paper: transformer-xl
    table: Table 2
    corpus: {source: enwik8}
    tokenizer: {kind: byte}
    model: {family: txl, memory: 64, layers: 4, width: 128, inner: 512, init_std: 0.05}
    pretrain: {objective: segments, steps: 2500, batch: 32, length: 64, lr: 3e-3, clip: 0.25}
    perplexity: {clamp: 170}
    rows: {full: {run: txl-enwik8, label: 12L Transformer-XL}}

  txl-wikitext103:
    paper: transformer-xl
    table: Table 1
    corpus: {source: wikitext-103}
    tokenizer: {kind: word}
    model: {family: txl, memory: 150, layers: 16, width: 410, heads: 10, inner: 2100, attention_dropout: 0,
            adaptive: {cutoffs: [20000, 40000, 200000]}}
    pretrain: {objective: segments, steps: 200000, batch: 60, length: 150, lr: 2.5e-4, warmup: 0, clip: 0.25,
               weight_decay: 0}
    perplexity: {lengths: [640], clamp: 400}
    rows:
      full: {run: txl-wikitext103, label: Transformer-XL Standard}
      large: {enabled: false, run: txl-wikitext103-large, label: Transformer-XL Large,
              perplexity: {lengths: [1600], segment: 128, clamp: 1000}}

  txl-text8:
    paper: transformer-xl
    table: Table 3
    corpus: {source: text8}
    tokenizer: {kind: character}
    model: {family: txl, memory: 768, layers: 24, width: 1024, heads: 8, inner: 3072, dropout: 0.15}
    pretrain: {objective: segments, steps: 400000, batch: 64, length: 768, lr: 2.5e-4, warmup: 0, clip: 0.25,
               weight_decay: 0}
    perplexity: {lengths: [3800], segment: 128, clamp: 1000}
    rows: {full: {run: txl-text8, label: 24L Transformer-XL}}

  txl-1bw:
    paper: transformer-xl
    table: Table 4
    corpus: {source: one-billion-word}
    tokenizer: {kind: word, min_count: 3}
    model: {family: txl, memory: 32, layers: 18, width: 1024, heads: 8, inner: 4096, dropout: 0,
            adaptive: {cutoffs: [60000, 100000, 640000], shrink: 4, tie_projections: false}}
    pretrain: {objective: segments, steps: 500000, batch: 224, length: 32, lr: 2.5e-4, warmup: 0.04, clip: 0.25,
               weight_decay: 0}
    perplexity: {lengths: [128], segment: 32}
    rows: {full: {run: txl-1bw, label: Transformer-XL Base}}

runs:
  txl-code: {study: txl-code}
  txl-code-shaw: {study: txl-code, model: {positions: shaw}}
  txl-code-no-memory: {study: txl-code, model: {memory: 0}}
  txl-code-lstm:
    {study: txl-code, match_parameters: txl-code, model: {family: lstm, layers: 1, init_std: 0.2}, pretrain: {lr: 1.6e-2}}
  txl-code-lstm-no-state:
    {study: txl-code, match_parameters: txl-code, model: {family: lstm, layers: 1, init_std: 0.2, memory: 0},
     pretrain: {lr: 1.6e-2}}
  txl-prose: {study: txl-prose}
  txl-prose-shaw: {study: txl-prose, model: {positions: shaw}}
  txl-prose-no-memory: {study: txl-prose, model: {memory: 0}}
  txl-prose-lstm:
    {study: txl-prose, match_parameters: txl-prose, model: {family: lstm, layers: 1, init_std: 0.2}, pretrain: {lr: 1.6e-2}}
  txl-prose-lstm-no-state:
    {study: txl-prose, match_parameters: txl-prose, model: {family: lstm, layers: 1, init_std: 0.2, memory: 0},
     pretrain: {lr: 1.6e-2}}
  txl-ptb: {study: txl-ptb}
  txl-wikitext2: {study: txl-wikitext2}
  txl-enwik8: {study: txl-enwik8}
  txl-wikitext103: {study: txl-wikitext103}
  txl-wikitext103-large: # 16 layers give the published 257M; the authors' script has 18, which give 285M
    {study: txl-wikitext103, enabled: false,
     model: {memory: 384, width: 1024, heads: 16, inner: 4096, dropout: 0.2, attention_dropout: 0.2,
             adaptive: {shrink: 4}},
     pretrain: {steps: 4000000, batch: 128, accumulate: 8, length: 384, warmup: 0.004}}
  txl-text8: {study: txl-text8}
  txl-1bw: {study: txl-1bw}
