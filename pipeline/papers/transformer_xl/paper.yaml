# The layout of the paper's tables. Names are spelt as in published.csv.
name: transformer-xl
title: "Transformer-XL: Attentive Language Models Beyond a Fixed-Length Context (Dai et al., 2019)"
short_title: Transformer-XL
ablation: Table 6
size_words: [128M, 151M, 12L, 24L, XL Base, XL Standard, XL Large]
tables:
  Table 6:
    title: Recurrence, position encoding and loss
    columns: [PPL init, PPL best, Attn Len, PPL longer, PPL best on test]
    note: >-
      Rows have the paper's names (its size / recurrence / encoding / loss). Its figures are per word on
      WikiText-103, so compare gaps, not levels. Half rows read the same text as Full rows, and so learn from half
      as many targets.
  Table 10:
    title: The same at equal training memory
    beside: Table 6
    rows:
      full: backprop 128 / recurrence / Ours / Full
      half: backprop 128 / recurrence / Ours / Half
      long-segment: backprop 176 / no recurrence / Ours / Full
      long-segment-half: backprop 172 / no recurrence / Ours / Half
    equal_memory: true
    columns: [PPL init, PPL best, Attn Len, PPL best on test]
    note: Rows have the paper's names and lengths; ours are under "Segment". Its figures are per word.
  Table 8:
    title: Relative effective context length (RECL)
    evaluator: context
    beside: Table 6
    rows:
      large: Transformer-XL 151M
      lstm: LSTM
      full: Transformer-XL 128M
      shaw: Transformer-XL 128M with Shaw encoding
      no-recurrence: Transformer-XL 128M without recurrence
      al-rfou: Transformer
    columns: [r=0.1, r=0.5, r=1.0]
    note: The paper's first group also has a QRNN, which is left out here. Its segments are 128 words long.
  Table 9:
    title: Evaluation speed
    evaluator: speed
    beside: Table 6
    columns: [Speed-up over Al-Rfou]
  Table 7:
    title: Shuffled sentences
    columns: [PPL, Attn Len, PPL init, PPL best on test]
    note: The paper's figures are per word on One Billion Word, so compare gaps, not levels.
  Table 1: {title: WikiText-103, columns: [WikiText-103, Attn Len], note: The row has the name of the paper's model.}
  Table 2: {title: enwik8, columns: [enwik8, Attn Len], note: The row has the name of the paper's model.}
  Table 3: {title: text8, columns: [text8, Attn Len], note: The row has the name of the paper's model.}
  Table 4: {title: One Billion Word, columns: [1BW, Attn Len], note: The row has the name of the paper's model.}
  Table 5: {title: Penn Treebank, columns: [PTB, Attn Len], note: The row has the name of the paper's model.}
  WikiText-2: {title: Not in the paper, columns: [WikiText-2, Attn Len]}
  First run:
    title: Recurrence, positions and the LSTM
    columns: [held-out PPL]
    note: >-
      Every row has the full loss. The paper has Vaswani's positions only with the half loss, and no LSTM of equal
      size, so it gives a gap for recurrence alone.
  Context:
    title: Memory, attention length and the LSTM
    columns: [PPL init, PPL longer]
    note: >-
      This table is not in the paper. The two perplexities are per token, and the other columns are losses in nats
      on a part of the held-out tokens.
  Control:
    title: A planted dependency
    columns: [PPL]
    note: The best possible perplexity is 1.80 with the twelfth word back in sight, and 4 without.
perplexities: # `at` is the attention length; the best is chosen on validation text
  held-out PPL: {at: trained, unit: word}
  PPL init: {at: trained}
  PPL best: {at: best}
  PPL longer: {at: longer}
  PPL best on test: {at: best-on-test}
  Attn Len: {at: best, unit: length}
  PPL: {at: best}
  WikiText-103: {at: best, unit: word, corpus: wikitext-103}
  WikiText-2: {at: best, unit: word, corpus: wikitext-2}
  enwik8: {at: best, unit: byte, corpus: enwik8}
  text8: {at: best, unit: byte, corpus: text8}
  1BW: {at: best, unit: word, corpus: one-billion-word}
  PTB: {at: best, unit: word, corpus: ptb}
