# What to run. docs/settings.md explains every key.
# Later levels override earlier ones: study, the profile's changes to it, run, the profile's changes to that, row.
profile: quick # smoke, quick, small, gpu or paper
seeds: 4
format: 1

plugins: [] # your own modules: docs/own-ablation.md
tasks: {} # your own files, as `reviews: {file: data/reviews.csv}`: docs/own-data.md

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
      pretraining-helps:
        {says: Pretraining helps, better: full, worse: no-pretraining, column: word-order, paper_column: Avg. Score}
      transformer-beats-lstm:
        {says: The Transformer beats the LSTM, better: full, worse: lstm, column: word-order, paper_column: Avg. Score}
      aux-lm-helps: # the paper says this of its large tasks only
        {says: The auxiliary loss helps, better: full, worse: no-aux-lm, column: word-order, paper_column: MNLI}

  gpt2: # the paper's layers over 12, and its widths over 16
    paper: gpt2
    corpus: {source: sotu, held_out: 0.15}
    tokenizer: {kind: byte-bpe, vocabulary: 1024}
    probes: {train: 5000, test: 3000, words: 10}
    model: {family: gpt2, context: 32, dropout: 0.0, init_std: 0.05}
    pretrain: {steps: 600, batch: 32, length: 32, lr: 4e-3, warmup: 0.2, snapshots: 2}
    perplexity: {characters: 2000, stride: 16}
    tasks: [last-word]
    rows:
      small: {run: gpt2-small, label: 117M}
      medium: {run: gpt2-medium, label: 345M}
      large: {run: gpt2-large, label: 762M}
      xl: {run: gpt2-xl, label: 1542M}
      released: {run: gpt2-released, label: "117M, as released", enabled: false}
    claims:
      medium-beats-small:
        {says: The 2nd size beats the 1st,
         better: medium, worse: small, column: held-out PPL, paper_column: WikiText-103}
      large-beats-medium:
        {says: The 3rd size beats the 2nd,
         better: large, worse: medium, column: held-out PPL, paper_column: WikiText-103}
      xl-beats-large:
        {says: The 4th size beats the 3rd,
         better: xl, worse: large, column: held-out PPL, paper_column: WikiText-103}
      medium-beats-small-last-word:
        {says: The 2nd size beats the 1st,
         better: medium, worse: small, column: last-word PPL, paper_column: LAMBADA PPL}
      large-beats-medium-last-word:
        {says: The 3rd size beats the 2nd,
         better: large, worse: medium, column: last-word PPL, paper_column: LAMBADA PPL}
      xl-beats-large-last-word:
        {says: The 4th size beats the 3rd,
         better: xl, worse: large, column: last-word PPL, paper_column: LAMBADA PPL}

  gpt2-117m: # the released model alone, beside the paper's row for it. `small` enables it
    enabled: false
    paper: gpt2
    corpus: {source: novels}
    tokenizer: {kind: byte} # the model brings its own
    perplexity: {characters: 2000, stride: 512}
    tasks: [lambada, wikitext-2, wikitext-103, wikitext-raw, ptb, enwik8, wsc273, cnn-dailymail, wmt14-en-fr,
            wmt14-fr-en, natural-questions]
    optional_tasks: [cbt-cn, cbt-ne, text8, one-billion-word, coqa] # under `tasks` they are downloaded
    prompting: {first: {cnn-dailymail: 40, wmt14-en-fr: 60, wmt14-fr-en: 60, natural-questions: 500}}
    rows: {released: {run: gpt2-117m, label: 117M}}

  txl: # lengths are the paper's over 16: a tiny model uses little context, so memory shows only with short segments
    paper: transformer-xl
    corpus: {source: sotu, held_out: 0.15}
    tokenizer: {vocabulary: 1024}
    model: {family: txl, memory: 8, layers: 2, width: 64, heads: 4, inner: 256, dropout: 0.0, init_std: 0.05}
    pretrain:
      {objective: segments, steps: 700, batch: 128, length: 8, lr: 8e-3, warmup: 0.2, clip: 0.25, weight_decay: 0}
    perplexity: {characters: 1000, lengths: [4, 8, 12, 16, 24, 40], clamp_ratio: 1.33}
    recl: {groups: [[large, lstm], [full, shaw, no-recurrence, al-rfou]], first: 4, step: 4, longest: 32}
    speed: {row: full, lengths: [16, 64, 128, 240]}
    rows:
      full: {run: txl, label: 128M / recurrence / Ours / Full}
      shaw: {run: txl-shaw, label: 128M / recurrence / Shaw / Full}
      half: {run: txl-half, label: 128M / recurrence / Ours / Half}
      no-recurrence: {run: txl-no-memory, label: 128M / no recurrence / Ours / Full}
      no-recurrence-half: {run: txl-no-memory-half, label: 128M / no recurrence / Ours / Half}
      no-recurrence-shaw: {run: txl-no-memory-shaw, label: 128M / no recurrence / Shaw / Full}
      no-recurrence-shaw-half: {run: txl-no-memory-shaw-half, label: 128M / no recurrence / Shaw / Half}
      vaswani: {run: txl-vaswani, label: 128M / no recurrence / Vaswani / Half}
      al-rfou: {run: txl-al-rfou, label: 128M / no recurrence / Al-Rfou / Half}
      large: {run: txl-large, label: 151M / recurrence / Ours / Full}
      lstm: {run: txl-lstm, shown: false, perplexity: {lengths: []}} # for Table 8
      long-segment: {run: txl-long-segment, shown: false, enabled: false} # these two for Table 10
      long-segment-half: {run: txl-long-segment-half, shown: false, enabled: false}
      again: {run: txl-again, label: The same on fresh seeds, shown: false}
    claims:
      recurrence-helps: {says: Recurrence helps, better: full, worse: no-recurrence, column: PPL best}
      recurrence-helps-at-equal-memory:
        {says: Recurrence helps at equal training memory, better: full, worse: long-segment, column: PPL best,
         enabled: false}
      encoding-beats-shaw:
        {says: Its encoding beats Shaw's with recurrence, better: full, worse: shaw, column: PPL best}
      encoding-beats-vaswani:
        {says: Its encoding beats Vaswani's without recurrence, better: no-recurrence-half, worse: vaswani, column: PPL best}
      encoding-beats-al-rfou:
        {says: Its encoding beats Al-Rfou's without recurrence, better: no-recurrence-half, worse: al-rfou, column: PPL best}
      full-loss-beats-half:
        {says: The full loss beats the half, better: full, worse: half, column: PPL best,
         remark: here the half loss has half as many targets}
      # "Only its encoding gains from longer attention" is these five together.
      longer-attention-helps:
        {says: Longer attention helps its encoding,
         better: full, column: PPL longer, worse: full, worse_column: PPL init, paper_column: PPL best}
      longer-attention-helps-without-recurrence:
        {says: Longer attention helps it without recurrence,
         better: no-recurrence, column: PPL longer, worse: no-recurrence, worse_column: PPL init, paper_column: PPL best}
      longer-attention-hurts-shaw:
        {says: Longer attention hurts Shaw's, better: shaw, column: PPL init, worse: shaw, worse_column: PPL longer,
         remark: the paper says only that it gains nothing}
      longer-attention-hurts-vaswani:
        {says: Longer attention hurts Vaswani's, remark: the paper says only that it gains nothing,
         better: vaswani, column: PPL init, worse: vaswani, worse_column: PPL longer}
      longer-attention-hurts-al-rfou:
        {says: Longer attention hurts Al-Rfou's, remark: the paper says only that it gains nothing,
         better: al-rfou, column: PPL init, worse: al-rfou, worse_column: PPL longer}
      beats-itself:
        {says: A row beats itself on fresh seeds, better: full, worse: again, column: PPL best, control: unresolved}

  txl-shuffled:
    paper: transformer-xl
    table: Table 7
    corpus: {source: sotu, held_out: 0.15, shuffle_sentences: true}
    tokenizer: {vocabulary: 1024}
    model: {family: txl, memory: 8, layers: 2, width: 64, heads: 4, inner: 256, dropout: 0.0, init_std: 0.05}
    pretrain:
      {objective: segments, steps: 700, batch: 128, length: 8, lr: 8e-3, warmup: 0.2, clip: 0.25, weight_decay: 0}
    perplexity: {characters: 1000, lengths: [8, 12, 16, 24, 32], clamp_ratio: 1.33}
    rows:
      full: {run: txl-shuffled, label: Ours}
      shaw: {run: txl-shuffled-shaw, label: With Shaw encodings}
      no-recurrence: {run: txl-shuffled-no-memory, label: Without recurrence}
    claims:
      recurrence-helps-without-long-dependencies:
        {says: Recurrence helps on shuffled sentences, better: full, worse: no-recurrence, column: PPL}
      encoding-beats-shaw: {says: Its encoding beats Shaw's on shuffled sentences, better: full, worse: shaw, column: PPL}

  txl-planted: # a control: the word to copy lies beyond a segment, but within the memory
    paper: transformer-xl
    table: Control
    corpus: {source: planted}
    tokenizer: {kind: word}
    model: # with two heads, a seed may settle before either has found the word
      {family: txl, memory: 16, layers: 1, width: 64, heads: 8, inner: 32, dropout: 0.0, init_std: 0.05}
    pretrain: {objective: segments, steps: 1000, batch: 32, length: 8, lr: 3e-3}
    perplexity: {clamp: 23, stride: 4}
    rows:
      full: {run: txl-planted, label: With recurrence}
      no-recurrence: {run: txl-planted-no-memory, label: Without recurrence}
    claims:
      finds-planted-dependency:
        {says: Recurrence finds a planted dependency, better: full, worse: no-recurrence, column: PPL, control: holds}

  # Transformer-XL's own rows of Tables 1 to 5. `small` enables the first three, which have a laptop's sizes.
  txl-ptb:
    {enabled: false, paper: transformer-xl, table: Table 5, corpus: {source: ptb}, tokenizer: {kind: word},
     model: {family: txl, memory: 32, layers: 4, width: 128, inner: 512, init_std: 0.05,
             adaptive: {cutoffs: [1000, 4000], shrink: 2}},
     pretrain: {objective: segments, steps: 2500, batch: 64, length: 32, lr: 3e-3, clip: 0.25},
     perplexity: {lengths: [128], clamp: 85}, rows: {full: {run: txl-ptb, label: Transformer-XL}}}
  txl-wikitext2:
    {enabled: false, paper: transformer-xl, table: WikiText-2, corpus: {source: wikitext-2}, tokenizer: {kind: word},
     model: {family: txl, memory: 32, layers: 4, width: 128, inner: 512, init_std: 0.05,
             adaptive: {cutoffs: [2000, 10000], shrink: 2}},
     pretrain: {objective: segments, steps: 2500, batch: 64, length: 32, lr: 3e-3, clip: 0.25},
     perplexity: {lengths: [128], clamp: 85}, rows: {full: {run: txl-wikitext2, label: Transformer-XL}}}
  txl-enwik8:
    {enabled: false, paper: transformer-xl, table: Table 2, corpus: {source: enwik8}, tokenizer: {kind: byte},
     model: {family: txl, memory: 64, layers: 4, width: 128, inner: 512, init_std: 0.05},
     pretrain: {objective: segments, steps: 2500, batch: 32, length: 64, lr: 3e-3, clip: 0.25},
     perplexity: {clamp: 170}, rows: {full: {run: txl-enwik8, label: 12L Transformer-XL}}}
  # These three have the sizes of the authors' scripts, which need GPUs.
  txl-wikitext103:
    {enabled: false, paper: transformer-xl, table: Table 1, corpus: {source: wikitext-103}, tokenizer: {kind: word},
     model: {family: txl, memory: 150, layers: 16, width: 410, heads: 10, inner: 2100, attention_dropout: 0,
             adaptive: {cutoffs: [20000, 40000, 200000]}},
     pretrain: {objective: segments, steps: 200000, batch: 60, length: 150,
                lr: 2.5e-4, warmup: 0, clip: 0.25, weight_decay: 0},
     perplexity: {lengths: [640], clamp: 400},
     rows: {full: {run: txl-wikitext103, label: Transformer-XL Standard},
            large: {enabled: false, run: txl-wikitext103-large, label: Transformer-XL Large,
                    perplexity: {lengths: [1600], segment: 128, clamp: 1000}}}}
  txl-text8:
    {enabled: false, paper: transformer-xl, table: Table 3, corpus: {source: text8}, tokenizer: {kind: character},
     model: {family: txl, memory: 768, layers: 24, width: 1024, heads: 8, inner: 3072, dropout: 0.15},
     pretrain: {objective: segments, steps: 400000, batch: 64, length: 768,
                lr: 2.5e-4, warmup: 0, clip: 0.25, weight_decay: 0},
     perplexity: {lengths: [3800], segment: 128, clamp: 1000},
     rows: {full: {run: txl-text8, label: 24L Transformer-XL}}}
  txl-1bw:
    {enabled: false, paper: transformer-xl, table: Table 4, corpus: {source: one-billion-word},
     tokenizer: {kind: word, min_count: 3},
     model: {family: txl, memory: 32, layers: 18, width: 1024, heads: 8, inner: 4096, dropout: 0,
             adaptive: {cutoffs: [60000, 100000, 640000], shrink: 4, tie_projections: false}},
     pretrain: {objective: segments, steps: 500000, batch: 224, length: 32,
                lr: 2.5e-4, warmup: 0.04, clip: 0.25, weight_decay: 0},
     perplexity: {lengths: [128], segment: 32}, rows: {full: {run: txl-1bw, label: Transformer-XL Base}}}

  xlnet: # a length of 42 gives K = 6 and K = 7 exactly; reuse and memory keep the paper's ratios to it
    paper: xlnet
    corpus: {source: sotu, held_out: 0.15}
    tokenizer: {vocabulary: 1024, normalise: nfkc-lowercase}
    probes: {train: 8000, test: 2000, words: 10}
    model: {family: xlnet, memory: 32, layers: 2, width: 64, heads: 4, inner: 256, dropout: 0.0, init_std: 0.1}
    pretrain:
      {objective: permutation, k: 6, span: 5, bidirectional: true, cut: word, steps: 1000, batch: 32, length: 42,
       lr: 4e-3, warmup: 0.1, schedule: linear, epsilon: 1e-6, snapshots: 2}
    finetune: {epochs: 1, batch: 32, length: 42, lr: 4e-3, layer_decay: 0.75, epsilon: 1e-6, lm_weight: 0, summary: mean}
    tasks: [word-order, extraction, cloze]
    attention_maps: [k6, bert]
    rows:
      bert: {run: xlnet-bert, label: BERT-Base}
      dae: {run: xlnet-dae, label: DAE + Transformer-XL}
      k7: {run: xlnet-k7, label: XLNet-Base (K=7)}
      k6: {run: xlnet-k6, label: XLNet-Base (K=6)}
      no-memory: {run: xlnet-no-memory, label: "- memory"}
      no-spans: {run: xlnet-no-spans, label: "- span-based pred"}
      no-bidirectional: {run: xlnet-no-bidirectional, label: "- bidirectional data"}
      next-sentence: {run: xlnet-next-sentence, label: "+ next-sent pred"}
    claims:
      xlnet-beats-bert: {says: XLNet beats BERT, better: k6, worse: bert, column: word-order, paper_column: MNLI-m}
      backbone-helps:
        {says: The Transformer-XL backbone helps, better: dae, worse: bert, column: word-order, paper_column: MNLI-m}
      permutation-beats-dae:
        {says: Permutation beats denoising, better: k6, worse: dae, column: word-order, paper_column: MNLI-m}
      memory-helps: {says: Memory helps, better: k6, worse: no-memory, column: word-order, paper_column: RACE}
      spans-help: {says: Spans help, better: k6, worse: no-spans, column: word-order, paper_column: MNLI-m}
      bidirectional-data-helps:
        {says: Bidirectional data helps, better: k6, worse: no-bidirectional, column: word-order, paper_column: MNLI-m}
      next-sentence-hurts:
        {says: The next-sentence loss hurts, better: k6, worse: next-sentence, column: word-order, paper_column: MNLI-m,
         remark: the paper says only that it does not necessarily help}
      # The same four before fine-tuning, of which the paper says nothing.
      memory-helps-cloze:
        {says: Memory helps, better: k6, worse: no-memory, column: cloze, remark: both are scored with no memory}
      spans-help-cloze: {says: Spans help, better: k6, worse: no-spans, column: cloze}
      bidirectional-data-helps-cloze: {says: Bidirectional data helps, better: k6, worse: no-bidirectional, column: cloze}
      next-sentence-hurts-cloze: {says: The next-sentence loss hurts, better: k6, worse: next-sentence, column: cloze}

  xlnet-vs-bert: # XLNet's Table 1, and its classification sets
    enabled: false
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
    claims:
      xlnet-beats-bert: {says: XLNet beats BERT on the same data, better: xlnet, worse: bert, column: MNLI}

runs:
  gpt1-transformer: {study: gpt1}
  gpt1-lstm: {study: gpt1, model: {family: lstm, layers: 1, inner: 128}, pretrain: {lr: 1.6e-2}}

  gpt2-small: {study: gpt2, model: {layers: 1, width: 48, heads: 3, inner: 192}}
  gpt2-medium: {study: gpt2, model: {layers: 2, width: 64, heads: 4, inner: 256}}
  gpt2-large: {study: gpt2, model: {layers: 3, width: 80, heads: 5, inner: 320}}
  gpt2-xl: {study: gpt2, model: {layers: 4, width: 100, heads: 5, inner: 400}}
  gpt2-released: {study: gpt2, enabled: false, released: openai-community/gpt2}
  gpt2-117m: {study: gpt2-117m, released: openai-community/gpt2, model: {family: gpt2}}

  txl: {study: txl}
  txl-shaw: {study: txl, model: {positions: shaw}}
  txl-half: {study: txl, pretrain: {loss: half}}
  txl-no-memory: {study: txl, model: {memory: 0}}
  txl-no-memory-half: {study: txl, model: {memory: 0}, pretrain: {loss: half}}
  txl-no-memory-shaw: {study: txl, model: {memory: 0, positions: shaw}}
  txl-no-memory-shaw-half: {study: txl, model: {memory: 0, positions: shaw}, pretrain: {loss: half}}
  txl-vaswani: {study: txl, model: {memory: 0, positions: vaswani}, pretrain: {loss: half}}
  txl-al-rfou: {study: txl, model: {memory: 0, positions: al-rfou}, pretrain: {loss: half}}
  txl-large: {study: txl, model: {layers: 3}}
  txl-lstm: {study: txl, model: {family: lstm, layers: 1, inner: 160}, pretrain: {lr: 1.6e-2}}
  txl-long-segment: {study: txl, enabled: false, model: {memory: 0}, pretrain: {length: 10, steps: 560}}
  txl-long-segment-half:
    {study: txl, enabled: false, model: {memory: 0}, pretrain: {length: 10, steps: 560, loss: half}}
  txl-again: {study: txl, fresh_seeds: true}

  txl-shuffled: {study: txl-shuffled}
  txl-shuffled-shaw: {study: txl-shuffled, model: {positions: shaw}}
  txl-shuffled-no-memory: {study: txl-shuffled, model: {memory: 0}}
  txl-planted: {study: txl-planted}
  txl-planted-no-memory: {study: txl-planted, model: {memory: 0}}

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

  xlnet-bert: # 1 in 6.67 is BERT's 15%
    {study: xlnet, model: {family: bert, memory: 0, init_waves: true},
     pretrain: {objective: masked, k: 6.67, span: 1, bidirectional: false, next_sentence: true, short_start: 0.9}}
  xlnet-dae: {study: xlnet, pretrain: {objective: masked, k: 6.67, span: 1}}
  xlnet-k7: {study: xlnet, pretrain: {k: 7}}
  xlnet-k6: {study: xlnet}
  xlnet-no-memory: {study: xlnet, model: {memory: 0}}
  xlnet-no-spans: {study: xlnet, pretrain: {span: 1}}
  xlnet-no-bidirectional: {study: xlnet, pretrain: {bidirectional: false}}
  xlnet-next-sentence: {study: xlnet, pretrain: {next_sentence: true}}

  xlnet-vs-bert-bert:
    {study: xlnet-vs-bert, model: {family: bert, memory: 0, init_waves: true},
     pretrain: {objective: masked, k: 6.67, span: 1, bidirectional: false, next_sentence: true, short_start: 0.9}}
  xlnet-vs-bert-xlnet: {study: xlnet-vs-bert}

sweeps:
  k: {study: xlnet, run: xlnet-k6, grid: {pretrain: {k: [2, 4, 6, 7, 12]}}, column: cloze, paper_column: RACE}
  span: {study: xlnet, run: xlnet-k6, grid: {pretrain: {span: [1, 2, 5]}}, column: cloze, paper_column: RACE}
  memory-xlnet:
    {study: xlnet, run: xlnet-k6, grid: {model: {memory: [0, 8, 32, 64]}}, column: cloze, paper_column: RACE}
  memory-txl: {study: txl, run: txl, grid: {model: {memory: [0, 2, 8, 24]}}, column: PPL init}
  attention-length:
    {study: txl, run: [txl, txl-shaw, txl-vaswani, txl-al-rfou], grid: {perplexity: {length: [4, 8, 16, 24, 40]}},
     column: PPL init}
  lstm-vs-transformer: # an LSTM of twice the width has about the parameters of two Transformer layers
    study: txl
    points:
      - {run: txl, model: {width: 32, inner: 128}}
      - {run: txl, model: {width: 48, inner: 192}}
      - {run: txl, model: {width: 64, inner: 256}}
      - {run: txl-lstm, model: {width: 32, inner: 64}}
      - {run: txl-lstm, model: {width: 48, inner: 96}}
      - {run: txl-lstm, model: {width: 64, inner: 128}}
    column: PPL init
    against: [parameters, flops]

profiles:
  quick: # each row has the best of the same three fine-tuning rates on pilot seeds: docs/gpt1.md
    studies: {gpt1: {rows: {no-aux-lm: {finetune: {lr: 2e-3}}}}}
    runs: # likewise for pretraining: docs/gpt2.md and docs/xlnet.md
      gpt2-small: {pretrain: {lr: 1.6e-2}}
      gpt2-medium: {pretrain: {lr: 8e-3}}
      gpt2-large: {pretrain: {lr: 8e-3}}
      xlnet-dae: {pretrain: {lr: 8e-3}}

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
      gpt2:
        corpus: {held_out: 0.02}
        tokenizer: {vocabulary: 400, characters: 100000}
        probes: {train: 64, test: 48}
        pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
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
        claims: {recurrence-helps-at-equal-memory: {enabled: true}}
      txl-shuffled:
        corpus: {held_out: 0.02}
        tokenizer: {vocabulary: 400, characters: 100000}
        model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
        pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
        perplexity: {characters: 100}
      txl-planted: {pretrain: {steps: 10, snapshots: 1}}
      xlnet:
        corpus: {held_out: 0.02}
        tokenizer: {vocabulary: 400, characters: 100000}
        probes: {train: 64, test: 48}
        model: {width: 16, heads: 2, inner: 32, dropout: 0.1}
        pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
    runs:
      gpt1-lstm: {model: {inner: 24}}
      txl-lstm: {model: {inner: 24}}
      txl-long-segment: {enabled: true, pretrain: {steps: 8}}
      txl-long-segment-half: {enabled: true, pretrain: {steps: 8}}

  small: # the papers' own tasks; it downloads what LM_ABLATE_DATA lacks
    seeds: 6
    studies:
      gpt1:
        corpus: {source: novels}
        tokenizer: {vocabulary: 2048}
        probes: {train: 6000, test: 3000, words: 12}
        model: {layers: 3, width: 96, inner: 384, context: 64, init_std: 0.05}
        pretrain: {steps: 4000, batch: 16, length: 64, valid_batches: 64}
        finetune: {batch: 16, length: 64, examples: 6000, lr: 2e-3}
        tuning:
          pretrain: {trials: 4, space: {lr: [1.5e-3, 3e-3, 6e-3, 1.2e-2]}}
          finetune: {trials: 3, space: {lr: [7e-4, 2e-3, 6e-3]}}
          tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, word-order] # Table 5 and the probe
        tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, wnli, snli, scitail, race, word-order]
        optional_tasks: [story-cloze]
        layer_transfer: {tasks: [mnli, race, word-order]}
        zero_shot: {tasks: [cola, sst2, race, dprd], examples: 1100}
        claims:
          pretraining-helps: {column: Avg. Score}
          transformer-beats-lstm: {column: Avg. Score, remark: see also word-order in Table 5}
          aux-lm-helps: {column: MNLI}
          pretraining-helps-word-order:
            {says: Pretraining helps, better: full, worse: no-pretraining, column: word-order, paper_column: Avg. Score}
      gpt2:
        corpus: {source: novels}
        tokenizer: {vocabulary: 2048}
        probes: {words: 16}
        model: {context: 128}
        pretrain: {steps: 3000, batch: 8, length: 128, valid_batches: 64}
        tuning: {pretrain: {trials: 4, space: {lr: [1.5e-3, 3e-3, 6e-3, 1.2e-2]}}}
        perplexity: {characters: 8000, stride: 512}
        tasks: [lambada, wikitext-2, wikitext-103, wikitext-raw, ptb, enwik8, wsc273, cnn-dailymail, wmt14-en-fr,
                wmt14-fr-en, natural-questions, last-word]
        optional_tasks: [cbt-cn, cbt-ne, text8, one-billion-word, coqa]
        prompting: {first: {cnn-dailymail: 40, wmt14-en-fr: 60, wmt14-fr-en: 60, natural-questions: 500}}
        rows: {released: {enabled: true}}
        claims:
          medium-beats-small-last-word: {column: LAMBADA PPL}
          large-beats-medium-last-word: {column: LAMBADA PPL}
          xl-beats-large-last-word: {column: LAMBADA PPL}
      gpt2-117m: {enabled: true}
      txl:
        corpus: {source: novels}
        tokenizer: {vocabulary: 2048}
        model: {memory: 16, layers: 3, width: 96, inner: 384}
        pretrain: {steps: 1000, batch: 64, length: 16}
        tuning: {pretrain: {trials: 4, space: {lr: [2.5e-3, 5e-3, 1e-2, 2e-2]}}}
        perplexity: {characters: 4000, lengths: [8, 16, 24, 32, 48, 80], stride: 2}
        recl: {first: 8, step: 8, longest: 64}
        speed: {lengths: [100, 225, 350, 475]}
        rows: {long-segment: {enabled: true}, long-segment-half: {enabled: true}}
        claims: {recurrence-helps-at-equal-memory: {enabled: true}}
      txl-shuffled:
        corpus: {source: novels}
        tokenizer: {vocabulary: 2048}
        model: {memory: 16, layers: 3, width: 96, inner: 384}
        pretrain: {steps: 1500, batch: 64, length: 16}
        tuning: {pretrain: {trials: 4, space: {lr: [2.5e-3, 5e-3, 1e-2, 2e-2]}}}
        perplexity: {characters: 4000, lengths: [16, 24, 32, 48, 64], stride: 2}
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
      txl-ptb: {enabled: true, model: {layers: 3, width: 96, inner: 384}, pretrain: {steps: 1200}}
      txl-wikitext2: {enabled: true, model: {layers: 3, width: 96, inner: 384}, pretrain: {steps: 1000}}
      txl-enwik8: {enabled: true, model: {layers: 3, width: 96, inner: 384}, pretrain: {steps: 600, batch: 16}}
    runs:
      gpt1-lstm: {model: {inner: 238}}
      gpt2-released: {enabled: true}
      txl-large: {model: {layers: 4}}
      txl-lstm: {model: {inner: 246}}
      txl-long-segment: {enabled: true, pretrain: {length: 22, steps: 727}}
      txl-long-segment-half: {enabled: true, pretrain: {length: 22, steps: 727}}
    sweeps:
      memory-txl: {grid: {model: {memory: [0, 2, 4, 16, 48]}}}
      attention-length: {grid: {perplexity: {length: [8, 16, 32, 48, 80]}}}
      lstm-vs-transformer: # against three Transformer layers
        points:
          - {run: txl, model: {width: 48, inner: 192}}
          - {run: txl, model: {width: 64, inner: 256}}
          - {run: txl, model: {width: 96, inner: 384}}
          - {run: txl-lstm, model: {width: 48, inner: 124}}
          - {run: txl-lstm, model: {width: 64, inner: 166}}
          - {run: txl-lstm, model: {width: 96, inner: 246}}

  gpu: # for one GPU: `lm-ablate plan --device a100` estimates the time. Never run, and not tuned
    seeds: 6
    compute: {checkpoint_seconds: 600, slurm: {gpus: 1, cpus: 4, memory_gb: 32}}
    studies:
      gpt1:
        corpus: {source: wikitext-103}
        tokenizer: {vocabulary: 16384}
        probes: {train: 8000, test: 3000, words: 12}
        model: {layers: 6, width: 512, heads: 8, inner: 2048, context: 256, dropout: 0.1, init_std: 0.02}
        pretrain: {steps: 60000, batch: 64, length: 256, lr: 5e-4, warmup: 0.03, snapshots: 10}
        finetune: {epochs: 3, length: 256, examples: null, lr: 1e-4, warmup: 0.02}
        tasks: [cola, sst2, mrpc, stsb, qqp, mnli, qnli, rte, wnli, snli, scitail, race, word-order]
        optional_tasks: [story-cloze]
        layer_transfer: {tasks: [mnli, race]}
        zero_shot: {tasks: [cola, sst2, race, dprd], examples: null}
        claims:
          {pretraining-helps: {column: Avg. Score}, transformer-beats-lstm: {column: Avg. Score},
           aux-lm-helps: {column: MNLI}}
      gpt2: # the paper's layers over 3, and its widths over 2
        corpus: {source: wikitext-103}
        tokenizer: {vocabulary: 16384}
        probes: {words: 16}
        model: {context: 512, dropout: 0.1, init_std: 0.02}
        pretrain: {steps: 25000, batch: 64, accumulate: 2, length: 512, lr: 6e-4, warmup: 0.04}
        perplexity: {characters: null, stride: 256}
        tasks: [lambada, wikitext-2, wikitext-103, wikitext-raw, ptb, enwik8, wsc273, cnn-dailymail, wmt14-en-fr,
                wmt14-fr-en, natural-questions, last-word]
        optional_tasks: [cbt-cn, cbt-ne, text8, one-billion-word, coqa]
        rows: {released: {enabled: true}}
      gpt2-117m:
        {enabled: true,
         prompting: {first: {cnn-dailymail: 11490, wmt14-en-fr: 3003, wmt14-fr-en: 3003, natural-questions: 3610}}}
      txl:
        corpus: {source: wikitext-103}
        tokenizer: {vocabulary: 16384}
        model: {memory: 64, layers: 6, width: 384, heads: 6, inner: 1536, dropout: 0.1, init_std: 0.02}
        pretrain: {steps: 40000, batch: 256, length: 64, lr: 7e-4, warmup: 0.03}
        perplexity: {characters: null, lengths: [64, 128, 192, 256, 320], stride: 4, streams: 128}
        recl: {first: 50, step: 50, longest: 400}
        speed: {lengths: [400, 900, 1400, 1900]}
        rows: {long-segment: {enabled: true}, long-segment-half: {enabled: true}}
        claims: {recurrence-helps-at-equal-memory: {enabled: true}}
      txl-shuffled:
        corpus: {source: wikitext-103}
        tokenizer: {vocabulary: 16384}
        model: {memory: 32, layers: 8, width: 512, heads: 8, inner: 2048, dropout: 0.1, init_std: 0.02}
        pretrain: {steps: 60000, batch: 512, length: 32, lr: 7e-4, warmup: 0.03}
        perplexity: {characters: null, lengths: [32, 64, 128], streams: 128}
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
      txl-ptb: {enabled: true, pretrain: {steps: 8000}}
      txl-wikitext2: {enabled: true, pretrain: {steps: 15000}}
      txl-enwik8:
        {enabled: true, model: {memory: 256, layers: 8, width: 512, heads: 8, inner: 2048, init_std: 0.02},
         pretrain: {steps: 200000, length: 256, lr: 4e-4, warmup: 0.01}, perplexity: {lengths: [1000], clamp: 400}}
      txl-wikitext103: {enabled: true}
      txl-text8:
        {enabled: true, model: {memory: 256, layers: 8, width: 512, inner: 2048, dropout: 0.1},
         pretrain: {steps: 100000, length: 256, lr: 4e-4, warmup: 0.01}, perplexity: {lengths: [1000], clamp: 400}}
      txl-1bw: {enabled: true, model: {layers: 8, width: 512, inner: 2048}, pretrain: {steps: 200000, lr: 4e-4}}
    runs:
      gpt1-lstm: {model: {inner: 1792}, pretrain: {lr: 1e-3}}
      gpt2-small: {model: {layers: 4, width: 384, heads: 6, inner: 1536}}
      gpt2-medium: {model: {layers: 8, width: 512, heads: 8, inner: 2048}}
      gpt2-large: {model: {layers: 12, width: 640, heads: 10, inner: 2560}}
      gpt2-xl: {model: {layers: 16, width: 800, heads: 10, inner: 3200}}
      gpt2-released: {enabled: true}
      txl-large: {model: {layers: 12}}
      txl-lstm: {model: {inner: 1536}, pretrain: {lr: 1e-3}}
      txl-long-segment: {enabled: true, pretrain: {length: 88, steps: 29091}}
      txl-long-segment-half: {enabled: true, pretrain: {length: 86, steps: 29767}}
    sweeps:
      memory-xlnet: {grid: {model: {memory: [0, 63, 189, 378]}}}
      memory-txl: {grid: {model: {memory: [0, 16, 64, 192]}}}
      attention-length: {grid: {perplexity: {length: [32, 64, 128, 192, 320]}}}
      lstm-vs-transformer: # against six Transformer layers
        points:
          - {run: txl, model: {width: 192, inner: 768}}
          - {run: txl, model: {width: 384, inner: 1536}}
          - {run: txl-lstm, model: {width: 192, inner: 768}}
          - {run: txl-lstm, model: {width: 384, inner: 1536}}

  paper: # the published sizes and schedules, for a cluster. Never run. docs/clusters.md lists what is not published
    seeds: 5
    compute: {checkpoint_seconds: 1800, slurm: {gpus: 2, cpus: 4, memory_gb: 128, minutes: 1440}}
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
      gpt2:
        corpus: {source: openwebtext}
        tokenizer: {vocabulary: 50257, characters: 200000000}
        probes: {words: 16}
        model: {context: 1024, init_std: 0.02}
        pretrain: {steps: 200000, batch: 512, accumulate: 128, length: 1024, warmup: 0.01}
        perplexity: {stride: 512}
        tasks: [lambada, cbt-cn, cbt-ne, wikitext-2, wikitext-103, wikitext-raw, ptb, enwik8, text8, one-billion-word,
                wsc273, coqa, cnn-dailymail, wmt14-en-fr, wmt14-fr-en, natural-questions, last-word]
        rows: {released: {enabled: true}}
      gpt2-117m:
        {enabled: true,
         prompting: {first: {cnn-dailymail: 11490, wmt14-en-fr: 3003, wmt14-fr-en: 3003, natural-questions: 3610}}}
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
        claims: {recurrence-helps-at-equal-memory: {enabled: true}}
      txl-shuffled:
        corpus: {source: one-billion-word, shuffle_sentences: false} # it comes shuffled
        tokenizer: {kind: word, vocabulary: null, min_count: 3}
        model: {memory: 32, layers: 20, width: 1024, heads: 8, inner: 4096, init_std: 0.02,
                adaptive: {cutoffs: [60000, 100000, 640000], shrink: 4, tie_projections: false}}
        pretrain: {steps: 400000, batch: 224, length: 32, lr: 2.5e-4, warmup: 0.05}
        perplexity: {characters: null, lengths: [32, 128], segment: 32, clamp_ratio: null, streams: 128}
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
      txl-ptb:
        {enabled: true, pretrain: {steps: 20000, batch: 32, length: 70, lr: 3e-4}, perplexity: {lengths: [512], clamp: 186},
         model: {memory: 70, layers: 14, width: 380, heads: 10, inner: 900, dropout: 0.3, init_std: 0.02,
                 adaptive: {cutoffs: [], shrink: 1}}}
      txl-wikitext2:
        {enabled: true, pretrain: {steps: 40000, batch: 32, length: 70, lr: 3e-4}, perplexity: {lengths: [512], clamp: 186},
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
      gpt1-lstm: {model: {inner: 2048}, pretrain: {lr: 2.5e-4}}
      gpt2-small: {model: {layers: 12, width: 768, heads: 12, inner: 3072}, pretrain: {lr: 6e-4, accumulate: 32}}
      gpt2-medium: {model: {layers: 24, width: 1024, heads: 16, inner: 4096}, pretrain: {lr: 3e-4, accumulate: 64}}
      gpt2-large: {model: {layers: 36, width: 1280, heads: 20, inner: 5120}, pretrain: {lr: 2.5e-4}}
      gpt2-xl: {model: {layers: 48, width: 1600, heads: 25, inner: 6400}, pretrain: {lr: 2e-4}}
      gpt2-released: {enabled: true}
      txl-large: {model: {layers: 16, memory: 150}, pretrain: {length: 150}}
      txl-lstm: {model: {inner: 2048, adaptive: {cutoffs: []}}, pretrain: {lr: 1e-3}}
      txl-long-segment: {enabled: true, pretrain: {length: 176, steps: 145455}}
      txl-long-segment-half: {enabled: true, pretrain: {length: 172, steps: 148837}}
      txl-wikitext103-large: {enabled: true}
      xlnet-bert: {model: {init_waves: false}, pretrain: {short_start: 0}}
      xlnet-vs-bert-bert: {model: {init_waves: false}, pretrain: {short_start: 0}}
    sweeps: # they are in no paper
      {k: {enabled: false}, span: {enabled: false}, memory-xlnet: {enabled: false}, memory-txl: {enabled: false},
       attention-length: {enabled: false}, lstm-vs-transformer: {enabled: false}}
