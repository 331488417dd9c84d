# The layout of the paper's tables. Names are spelt as in published.csv.
name: xlnet
title: "XLNet: Generalized Autoregressive Pretraining for Language Understanding (Yang et al., 2019)"
short_title: XLNet
ablation: Table 6
median: true
size_words: [-Base, -Large]
development: [squad1, squad2, mnli, sst2, qnli, qqp, rte, mrpc, cola, stsb]
tables:
  Table 6:
    title: Ablation study
    columns: [RACE, SQuAD2.0 F1, SQuAD2.0 EM, MNLI-m, MNLI-mm, SST-2]
    note: Rows have the names of the paper's models, whose figures are medians of five runs.
  Table 2:
    title: RACE
    beside: Table 6
    rows: {bert: BERT, k6: XLNet}
    columns: [RACE, RACE Middle, RACE High]
    note: The paper's models here are its Large ones, and its XLNet read more text than its BERT.
  Table 1:
    title: XLNet against BERT on the same data
    columns:
      [SQuAD1.1 EM, SQuAD1.1 F1, SQuAD2.0 EM, SQuAD2.0 F1, RACE, MNLI, QNLI, QQP, RTE, SST-2, MRPC, CoLA, STS-B]
    note: >-
      Rows have the names of the paper's models. Its BERT is the best of three variants; ours is one.
      QQP and MRPC are accuracies, and MNLI is the mean of matched and mismatched; the paper does not say.
  Gaps:
    title: Memory, spans and K
    columns: []
    note: >-
      This table is not in the paper. Its figures are losses in nats on gaps in held-out text. Every row reads forward
      text only, and its targets may start anywhere in a word.
averages:
  MNLI: [MNLI-m, MNLI-mm]
columns:
  race:
    RACE: {metric: accuracy}
    RACE Middle: {metric: accuracy, subset: middle, main: false}
    RACE High: {metric: accuracy, subset: high, main: false}
  qqp: {QQP: {metric: accuracy}}
  mrpc: {MRPC: {metric: accuracy}}
