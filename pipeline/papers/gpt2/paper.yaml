# The layout of the paper's tables. Names are spelt as in published.csv.
name: gpt2
title: "GPT-2: Language Models are Unsupervised Multitask Learners (Radford et al., 2019)"
short_title: GPT-2
ablation: Table 3
rows_differ_in_size: true
size_words: [117M, 345M, 762M, 1542M]
development: [cbt-cn, cbt-ne, coqa, natural-questions]
tables:
  Table 3:
    title: Zero-shot results
    columns:
      [held-out PPL, LAMBADA PPL, LAMBADA last word, LAMBADA last token, LAMBADA stop-word filter, CBT-CN, CBT-NE,
       WikiText-2, PTB, enwik8, text8, WikiText-103, 1BW]
    note: Rows have the names of the paper's models.
  Table 2: {title: Model sizes, beside: Table 3, columns: [Params, Layers, d_model]}
  Table 4:
    title: Summarisation of CNN and Daily Mail
    beside: Table 3
    rows: {xl: GPT-2}
    columns: [R-1, R-2, R-L, R-AVG]
    note: The paper's GPT-2 here is its largest model.
  Table 6:
    title: Percentage of a test set's 8-grams that are in a training set
    beside: Table 3
    columns: [PTB, WikiText-2, enwik8, text8, WikiText-103, 1BW]
perplexities:
  held-out PPL: {at: trained, unit: word}
elsewhere:
  LAMBADA stop-word filter: [Table 3, LAMBADA ACC]
  LAMBADA last word: [Section 3.3, LAMBADA ACC without stop-word filter]
  WSC273 partial: [Section 3.4, WSC273]
  CoQA dev: [Section 3.5, CoQA dev]
  WMT-14 En-Fr: [Section 3.7, WMT-14 En-Fr]
  WMT-14 Fr-En: [Section 3.7, WMT-14 Fr-En]
  Natural Questions: [Section 3.8, Natural Questions]
  Natural Questions most confident 1%: [Section 3.8, Natural Questions most confident 1%]
