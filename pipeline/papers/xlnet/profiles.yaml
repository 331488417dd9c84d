# What each profile changes in this paper's studies, runs and sweeps. ../profiles.yaml describes the profiles.

smoke:
  studies:
    xlnet:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      probes: {train: 64, test: 48}
      model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
      pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
      perplexity: {characters: 100}

small:
  studies:
    xlnet-code:
      enabled: true
      scales: {2M: {pretrain: {steps: 1320}}, 6M: {pretrain: {steps: 3960}}, 18M: {pretrain: {steps: 11880}}}
    xlnet-prose: # With 6M tokens of prose, a bigram model fills gaps better.
      {enabled: true, pretrain: {steps: 11880}, rows: {k12: {enabled: false}, k6-few: {enabled: false}}}
    xlnet:
      note: The paper's tasks are not run, since a trivial baseline does as well on them as a model of this size.
      corpus: {source: python-code, held_out: 0.06}
      tokenizer: {vocabulary: 2048, normalise: none}
      model: {memory: 64, width: 96, inner: 384}
      pretrain: {steps: 6700, batch: 16, length: 84, lr: 3e-3, valid_batches: 64}
      perplexity: {characters: 2000}
      slices: {Long gaps: {gap: [4, 5]}}
      tasks: []
      attention_maps: []
    xlnet-vs-bert: # Its two models are rows of Table 6, so they are not trained again.
      enabled: true
      note: The paper's tasks are not run, since a trivial baseline does as well on them as a model of this size.
      corpus: {source: python-code, held_out: 0.06}
      tokenizer: {vocabulary: 2048, normalise: none}
      model: {memory: 64, layers: 2, width: 96, inner: 384, init_std: 0.1}
      pretrain: {steps: 6700, length: 84, lr: 3e-3, cut: word, word_starts: false, valid_batches: 64}
      perplexity: {characters: 2000}
      slices: {Single tokens: {gap: [1, 1]}, Long gaps: {gap: [4, 5]}}
      tasks: []
      optional_tasks: []
      claims: {xlnet-beats-bert: {enabled: false}} # Either length of gap is nearer to the training of one row.
  runs:
    xlnet-prose-k12: {enabled: false}
    xlnet-prose-k6-few: {enabled: false}
    xlnet-vs-bert-bert: {pretrain: {k: 6}}
  sweeps: # Most of their points are rows of xlnet-code.
    k: {study: xlnet-code, run: xlnet-code, grid: {pretrain: {k: [2, 6, 12], scored_targets: [8]}}}
    span: {study: xlnet-code, run: xlnet-code, grid: {pretrain: {span: [1, 2, 5]}}, paper_column: ""}
    memory-xlnet: {study: xlnet-code, run: xlnet-code, grid: {model: {memory: [0, 16, 48]}}, paper_column: ""}

released: # Only two of Table 6's rows have released models, and this XLNet read more text than that of the table.
  studies:
    xlnet:
      finetune: {epochs: 4, accumulate: 8, length: 512, lr: 2e-5, layer_decay: 1, summary: last}
      tasks: [race, squad2, mnli, sst2]
      slices: {Single tokens: {enabled: false}, Long gaps: {enabled: false}}
      perplexity: {enabled: false}
      attention_maps: []
      rows:
        dae: {enabled: false}
        k7: {enabled: false}
        no-memory: {enabled: false}
        no-spans: {enabled: false}
        no-bidirectional: {enabled: false}
        next-sentence: {enabled: false}
      claims:
        xlnet-beats-bert:
          {enabled: true, column: MNLI-m, remark: the released XLNet was pretrained on more text than BERT}
  runs:
    xlnet-bert: {released: google-bert/bert-base-uncased@86b5e0934494bd15c9632b12f734a8a67f723594}
    xlnet-k6: {released: xlnet/xlnet-base-cased@ceaa69c7bc5e512b5007106a7ccbb7daf24b2c79}
    xlnet-dae: {enabled: false}
    xlnet-k7: {enabled: false}
    xlnet-no-memory: {enabled: false}
    xlnet-no-spans: {enabled: false}
    xlnet-no-bidirectional: {enabled: false}
    xlnet-next-sentence: {enabled: false}
  sweeps: {k: {enabled: false}, span: {enabled: false}, memory-xlnet: {enabled: false}}

gpu: # The code has about 17M tokens. A window advances by half of its length, so the largest scale reads it twice.
  studies:
    xlnet: {enabled: false}
    xlnet-code:
      enabled: true
      model: {dropout: 0.1, init_std: 0.02}
      pretrain: {batch: 64}
      perplexity: {characters: 8000, streams: 128}
      tuning: {pretrain: {trials: 3, space: {lr: [7e-4, 1.4e-3, 2.8e-3]}}}
      scales:
        18M: {model: {layers: 3, width: 128, heads: 4, inner: 512}, pretrain: {steps: 3000}}
        37M: {model: {layers: 4, width: 192, heads: 6, inner: 768}, pretrain: {steps: 6000}}
        61M: {model: {layers: 6, width: 256, heads: 8, inner: 1024}, pretrain: {steps: 10000}}
    xlnet-prose:
      enabled: true
      corpus: {source: wikitext-103}
      tokenizer: {vocabulary: 8192}
      model: {init_std: 0.02}
      pretrain: {batch: 64}
      perplexity: {characters: null, streams: 128}
      tuning: {pretrain: {trials: 3, space: {lr: [7e-4, 1.4e-3, 2.8e-3]}}}
      scales:
        18M: {model: {layers: 3, width: 128, heads: 4, inner: 512}, pretrain: {steps: 3000}}
        55M: {model: {layers: 4, width: 192, heads: 6, inner: 768}, pretrain: {steps: 9000}}
        166M: {model: {layers: 6, width: 256, heads: 8, inner: 1024}, pretrain: {steps: 27000}}

# This reads OpenWebText on BERT's schedule, and uses RACE's fine-tuning settings for all tasks.
paper:
  studies:
    xlnet:
      corpus: {source: openwebtext}
      tokenizer: {vocabulary: 32000, normalise: nfkc, characters: 200000000}
      model: {memory: 384, layers: 12, width: 768, heads: 12, inner: 3072, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 1000000, batch: 256, accumulate: 16, length: 512, cut: sentence, word_starts: true, lr: 1e-4,
                 warmup: 0.01}
      finetune: {epochs: 4, accumulate: 8, length: 512, lr: 2e-5, layer_decay: 1, summary: last}
      tasks: [race, squad2, mnli, sst2, cloze]
      claims:
        {xlnet-beats-bert: {enabled: true}, backbone-helps: {enabled: true}, permutation-beats-dae: {enabled: true},
         memory-helps: {enabled: true}, spans-help: {enabled: true}, k6-beats-k7: {enabled: true},
         bidirectional-data-helps: {enabled: true}, next-sentence-hurts: {enabled: true}}
    xlnet-vs-bert:
      enabled: true
      corpus: {source: openwebtext}
      tokenizer: {vocabulary: 32000, normalise: nfkc, characters: 200000000}
      model: {memory: 384, layers: 24, width: 1024, heads: 16, inner: 4096, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 1000000, batch: 256, accumulate: 32, length: 512, lr: 1e-4, warmup: 0.01}
      finetune: {epochs: 4, accumulate: 16, length: 512, examples: null, lr: 2e-5, layer_decay: 1}
  runs:
    xlnet-bert: {model: {init_waves: false}, pretrain: {k: 6.67, short_start: 0}} # k: 6.67 masks 15% of the tokens
    xlnet-dae: {pretrain: {k: 6.67}}
    xlnet-vs-bert-bert: {model: {init_waves: false}, pretrain: {short_start: 0}}
  sweeps: # they are not in the paper
    k: {enabled: false}
    span: {enabled: false}
    memory-xlnet: {enabled: false}
