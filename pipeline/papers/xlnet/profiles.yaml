# What each profile changes in this paper's studies, runs and sweeps. ../profiles.yaml describes the profiles.

smoke:
  studies:
    xlnet:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      probes: {train: 64, test: 48}
      model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
      pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}

small:
  studies:
    xlnet:
      corpus: {source: novels}
      tokenizer: {vocabulary: 2048}
      probes: {train: 6000, test: 3000, words: 12}
      pretrain: {steps: 2000, valid_batches: 64}
      finetune: {examples: 6000, windows: 4000}
      tuning:
        pretrain: {trials: 4, space: {lr: [2e-3, 4e-3, 8e-3, 1.6e-2]}}
        finetune: {trials: 3, space: {lr: [1e-3, 3e-3, 9e-3]}}
        tasks: [mnli, sst2, word-order]
      tasks: [race, squad2, mnli, sst2, word-order, cloze]
    xlnet-vs-bert:
      enabled: true
      tokenizer: {vocabulary: 2048}
      model: {memory: 64, layers: 2, width: 64, inner: 256, init_std: 0.1}
      pretrain: {steps: 4000, length: 84, lr: 4e-3, warmup: 0.1, cut: word, valid_batches: 64}
      finetune: {batch: 16, length: 84, examples: 4000, windows: 3000, lr: 2e-3, summary: mean}
      tuning:
        pretrain: {trials: 4, space: {lr: [2e-3, 4e-3, 8e-3, 1.6e-2]}}
        finetune: {trials: 3, space: {lr: [7e-4, 2e-3, 6e-3]}}
        tasks: [mnli, sst2]

released: # Only two of Table 6's rows have released models, and this XLNet read more text than that of the table.
  studies:
    xlnet:
      finetune: {epochs: 4, accumulate: 8, length: 512, lr: 2e-5, layer_decay: 1, summary: last}
      tasks: [race, squad2, mnli, sst2]
      attention_maps: []
      rows:
        dae: {enabled: false}
        k7: {enabled: false}
        no-memory: {enabled: false}
        no-spans: {enabled: false}
        no-bidirectional: {enabled: false}
        next-sentence: {enabled: false}
      claims:
        xlnet-beats-bert: {column: MNLI-m, remark: the released XLNet was pretrained on more text than BERT}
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

gpu:
  studies:
    xlnet:
      corpus: {source: wikitext-103}
      tokenizer: {vocabulary: 16384}
      probes: {test: 3000, words: 12}
      model: {memory: 189, layers: 6, width: 384, heads: 6, inner: 1536, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 50000, batch: 64, length: 252, cut: sentence, lr: 5e-4, warmup: 0.04}
      finetune: {epochs: 2, length: 252, lr: 1e-4, summary: last}
      tasks: [race, squad2, mnli, sst2, word-order, cloze]
      claims: # on the paper's own columns
        {xlnet-beats-bert: {column: MNLI-m}, backbone-helps: {column: MNLI-m}, permutation-beats-dae: {column: MNLI-m},
         memory-helps: {column: RACE}, spans-help: {column: MNLI-m}, bidirectional-data-helps: {column: MNLI-m},
         next-sentence-hurts: {column: MNLI-m}}
    xlnet-vs-bert:
      enabled: true
      corpus: {source: wikitext-103}
      tokenizer: {vocabulary: 16384}
      model: {memory: 189, layers: 8, width: 512, heads: 8, inner: 2048, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 100000, batch: 64, length: 252, lr: 4e-4, warmup: 0.02}
      finetune: {epochs: 3, length: 252, examples: null, lr: 1e-4}
  sweeps:
    memory-xlnet: {grid: {model: {memory: [0, 63, 189, 378]}}}

# This reads OpenWebText on BERT's schedule, and uses RACE's fine-tuning settings for all tasks.
paper:
  studies:
    xlnet:
      corpus: {source: openwebtext}
      tokenizer: {vocabulary: 32000, normalise: nfkc, characters: 200000000}
      model: {memory: 384, layers: 12, width: 768, heads: 12, inner: 3072, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 1000000, batch: 256, accumulate: 16, length: 512, cut: sentence, lr: 1e-4, warmup: 0.01}
      finetune: {epochs: 4, accumulate: 8, length: 512, lr: 2e-5, layer_decay: 1, summary: last}
      tasks: [race, squad2, mnli, sst2, cloze]
      claims:
        {xlnet-beats-bert: {column: MNLI-m}, backbone-helps: {column: MNLI-m}, permutation-beats-dae: {column: MNLI-m},
         memory-helps: {column: RACE}, spans-help: {column: MNLI-m}, bidirectional-data-helps: {column: MNLI-m},
         next-sentence-hurts: {column: MNLI-m}}
    xlnet-vs-bert:
      enabled: true
      corpus: {source: openwebtext}
      tokenizer: {vocabulary: 32000, normalise: nfkc, characters: 200000000}
      model: {memory: 384, layers: 24, width: 1024, heads: 16, inner: 4096, dropout: 0.1, init_std: 0.02}
      pretrain: {steps: 1000000, batch: 256, accumulate: 32, length: 512, lr: 1e-4, warmup: 0.01}
      finetune: {epochs: 4, accumulate: 16, length: 512, examples: null, lr: 2e-5, layer_decay: 1}
  runs:
    xlnet-bert: {model: {init_waves: false}, pretrain: {short_start: 0}}
    xlnet-vs-bert-bert: {model: {init_waves: false}, pretrain: {short_start: 0}}
  sweeps: # they are not in the paper
    k: {enabled: false}
    span: {enabled: false}
    memory-xlnet: {enabled: false}
