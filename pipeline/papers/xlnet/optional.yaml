# Studies that params.yaml leaves out. `lm-ablate add NAME` copies one into it, with its runs.
studies:
  xlnet-code: # Memory, span prediction and K, on text from which a tiny model learns to copy
    paper: xlnet
    table: Gaps
    corpus: {source: python-code, held_out: 0.06}
    tokenizer: {vocabulary: 2048}
    model: {family: xlnet, memory: 48, layers: 2, width: 96, heads: 4, inner: 384, dropout: 0.0, init_std: 0.1}
    # The base row has single targets, since a larger K would also cut its spans shorter.
    pretrain: {objective: permutation, k: 6, span: 1, word_starts: false, bidirectional: false, cut: word, steps: 2000,
               batch: 16, length: 96, lr: 3e-3, schedule: linear, epsilon: 1e-6, snapshots: 2, valid_batches: 64}
    perplexity: {characters: 2000}
    slices: # docs/slices.md
      Single tokens: {gap: [1, 1]}
      Long gaps: {gap: [4, 5], runs: [xlnet-code, xlnet-code-spans, xlnet-code-k2-few, xlnet-code-k6-few]}
      In the window: {gap: [1, 1], distance: [1, 48], runs: [xlnet-code, xlnet-code-no-memory]}
      Only in memory: {gap: [1, 1], before_window: [1, 48], runs: [xlnet-code, xlnet-code-no-memory]}
      First mentions: {gap: [1, 1], before_window: [513, null], runs: [xlnet-code, xlnet-code-no-memory]}
    rows:
      k6: {run: xlnet-code, label: K = 6}
      no-memory: {run: xlnet-code-no-memory, label: "K = 6, no memory"}
      spans: {run: xlnet-code-spans, label: "K = 6, spans"}
      k2: {run: xlnet-code-k2, label: K = 2}
      k12: {run: xlnet-code-k12, label: K = 12}
      k2-few: {run: xlnet-code-k2-few, label: "K = 2, as few targets as K = 12"}
      k6-few: {run: xlnet-code-k6-few, label: "K = 6, as few targets as K = 12"}

  xlnet-prose: # The same measurements on prose
    paper: xlnet
    table: Gaps
    corpus: {source: novels}
    tokenizer: {vocabulary: 2048}
    model: {family: xlnet, memory: 48, layers: 2, width: 96, heads: 4, inner: 384, dropout: 0.0, init_std: 0.1}
    # The base row has single targets, since a larger K would also cut its spans shorter.
    pretrain: {objective: permutation, k: 6, span: 1, word_starts: false, bidirectional: false, cut: word, steps: 2000,
               batch: 16, length: 96, lr: 3e-3, schedule: linear, epsilon: 1e-6, snapshots: 2, valid_batches: 64}
    perplexity: {characters: 16000}
    slices: # docs/slices.md
      Single tokens: {gap: [1, 1]}
      Long gaps: {gap: [4, 5], runs: [xlnet-prose, xlnet-prose-spans, xlnet-prose-k2-few, xlnet-prose-k6-few]}
      In the window: {gap: [1, 1], distance: [1, 48], runs: [xlnet-prose, xlnet-prose-no-memory]}
      Only in memory: {gap: [1, 1], before_window: [1, 48], runs: [xlnet-prose, xlnet-prose-no-memory]}
      First mentions: {gap: [1, 1], before_window: [513, null], runs: [xlnet-prose, xlnet-prose-no-memory]}
    rows:
      k6: {run: xlnet-prose, label: K = 6}
      no-memory: {run: xlnet-prose-no-memory, label: "K = 6, no memory"}
      spans: {run: xlnet-prose-spans, label: "K = 6, spans"}
      k2: {run: xlnet-prose-k2, label: K = 2}
      k12: {run: xlnet-prose-k12, label: K = 12}
      k2-few: {run: xlnet-prose-k2-few, label: "K = 2, as few targets as K = 12"}
      k6-few: {run: xlnet-prose-k6-few, label: "K = 6, as few targets as K = 12"}

  xlnet-vs-bert: # XLNet's Table 1, and its classification sets
    paper: xlnet
    table: Table 1
    corpus: {source: novels}
    tokenizer: {vocabulary: 4096, normalise: nfkc-lowercase}
    model: {family: xlnet, memory: 96, layers: 4, width: 128, heads: 4, inner: 512, dropout: 0.0, init_std: 0.05}
    pretrain:
      {objective: permutation, steps: 1200, batch: 16, length: 126, lr: 2e-3, schedule: linear, epsilon: 1e-6,
       snapshots: 2}
    finetune: {epochs: 1, length: 126, examples: 2000, lr: 1e-3, layer_decay: 0.75, epsilon: 1e-6, lm_weight: 0}
    tasks: [squad1, squad2, race, mnli, qnli, qqp, rte, sst2, mrpc, cola, stsb, imdb]
    optional_tasks: [yelp2, yelp5, ag-news, dbpedia] # under `tasks` they are downloaded
    rows:
      bert: {run: xlnet-vs-bert-bert, label: BERT-Large (best of 3)}
      xlnet: {run: xlnet-vs-bert-xlnet, label: XLNet-Large-wikibooks}

runs:
  xlnet-code: {study: xlnet-code}
  xlnet-code-no-memory: {study: xlnet-code, model: {memory: 0}}
  xlnet-code-spans: {study: xlnet-code, pretrain: {span: 5}}
  xlnet-code-k2: {study: xlnet-code, pretrain: {k: 2}}
  xlnet-code-k12: {study: xlnet-code, pretrain: {k: 12, scored_targets: 8}} # which are all of its targets
  xlnet-code-k2-few: {study: xlnet-code, pretrain: {k: 2, scored_targets: 8}}
  xlnet-code-k6-few: {study: xlnet-code, pretrain: {scored_targets: 8}}
  xlnet-prose: {study: xlnet-prose}
  xlnet-prose-no-memory: {study: xlnet-prose, model: {memory: 0}}
  xlnet-prose-spans: {study: xlnet-prose, pretrain: {span: 5}}
  xlnet-prose-k2: {study: xlnet-prose, pretrain: {k: 2}}
  xlnet-prose-k12: {study: xlnet-prose, pretrain: {k: 12, scored_targets: 8}} # which are all of its targets
  xlnet-prose-k2-few: {study: xlnet-prose, pretrain: {k: 2, scored_targets: 8}}
  xlnet-prose-k6-few: {study: xlnet-prose, pretrain: {scored_targets: 8}}
  xlnet-vs-bert-bert:
    {study: xlnet-vs-bert, model: {family: bert, memory: 0, init_waves: true},
     pretrain: {objective: masked, k: 6.67, span: 1, bidirectional: false, next_sentence: true, short_start: 0.9}}
  xlnet-vs-bert-xlnet: {study: xlnet-vs-bert}
