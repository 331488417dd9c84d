# What each profile changes in this paper's studies, runs and sweeps. ../profiles.yaml describes the profiles.

smoke:
  studies:
    gpt2:
      corpus: {held_out: 0.02}
      tokenizer: {vocabulary: 400, characters: 100000}
      probes: {train: 64, test: 48}
      pretrain: {steps: 10, batch: 8, snapshots: 1, valid_batches: 2}
      perplexity: {characters: 100}

small:
  studies:
    gpt2:
      note: The paper's tasks are not run, since these models get no word of LAMBADA right. The profile released has them.
      corpus: {source: novels}
      tokenizer: {vocabulary: 2048}
      model: {context: 128}
      pretrain: {steps: 3000, batch: 8, length: 128, valid_batches: 64}
      tuning: {pretrain: {trials: 3, space: {lr: [3e-3, 6e-3, 1.2e-2]}}}
      perplexity: {characters: 16000, stride: 32}
      tasks: [zorro]

released:
  studies:
    gpt2:
      note: >-
        The paper's stride and preprocessing are not published. Overlapping windows would lower our perplexities, which
        narrows the gap on PTB and widens that on WikiText-103 (docs/gpt2.md). On Winograd, the paper prints only the
        70.70 of its largest model, and plots the others.
      perplexity: {enabled: false}
      tasks: [lambada, wikitext-103, ptb, wsc273]
      prompting: {shards: {lambada: 10, wikitext-103: 6}}
      claims:
        medium-beats-small: {says: 345M beats 117M, column: WikiText-103}
        medium-beats-small-last-word: {says: 345M beats 117M, better: medium, worse: small, column: LAMBADA PPL}
        medium-beats-small-ptb: {says: 345M beats 117M, better: medium, worse: small, column: PTB}
        medium-beats-small-winograd: {says: 345M beats 117M, better: medium, worse: small, column: WSC273 partial}
        large-beats-medium: {says: 762M beats 345M, column: WikiText-103}
        large-beats-medium-last-word: {says: 762M beats 345M, better: large, worse: medium, column: LAMBADA PPL}
        large-beats-medium-ptb: {says: 762M beats 345M, better: large, worse: medium, column: PTB}
        large-beats-medium-winograd: {says: 762M beats 345M, better: large, worse: medium, column: WSC273 partial}
        xl-beats-large: {says: 1542M beats 762M, column: WikiText-103}
        xl-beats-large-last-word: {says: 1542M beats 762M, better: xl, worse: large, column: LAMBADA PPL}
        xl-beats-large-ptb: {says: 1542M beats 762M, better: xl, worse: large, column: PTB}
        xl-beats-large-winograd: {says: 1542M beats 762M, better: xl, worse: large, column: WSC273 partial}
  runs:
    gpt2-small: {released: openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e}
    gpt2-medium: {released: openai-community/gpt2-medium@6dcaa7a952f72f9298047fd5137cd6e4f05f41da}
    gpt2-large: {released: openai-community/gpt2-large@32b71b12589c2f8d625668d2335a01cac3249519}
    gpt2-xl: {released: openai-community/gpt2-xl@15ea56dee5df4983c59b2538573817e1667135e2}

gpu:
  studies: {gpt2: {enabled: false}}

# The paper's text and schedule are not published. This reads OpenWebText for 200,000 steps.
paper:
  studies:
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
  runs:
    gpt2-small: {model: {layers: 12, width: 768, heads: 12, inner: 3072}, pretrain: {lr: 6e-4, accumulate: 32}}
    gpt2-medium: {model: {layers: 24, width: 1024, heads: 16, inner: 4096}, pretrain: {lr: 3e-4, accumulate: 64}}
    gpt2-large: {model: {layers: 36, width: 1280, heads: 20, inner: 5120}, pretrain: {lr: 2.5e-4}}
    gpt2-xl: {model: {layers: 48, width: 1600, heads: 25, inner: 6400}, pretrain: {lr: 2e-4}}
    gpt2-released: {enabled: true}
