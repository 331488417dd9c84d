# The layout of the paper's tables. Names are spelt as in published.csv.
name: gpt1
title: "GPT-1: Improving Language Understanding by Generative Pre-Training (Radford et al., 2018)"
short_title: GPT-1
ablation: Table 5
tables:
  Table 5:
    title: Model ablations
    columns: [Avg. Score, CoLA, SST-2, MRPC, STS-B, QQP, MNLI, QNLI, RTE]
  Table 2:
    title: Natural language inference
    beside: Table 5
    rows: {full: Finetuned Transformer LM}
    columns: [MNLI-m, MNLI-mm, SNLI, SciTail, QNLI, RTE]
  Table 3:
    title: Question answering and commonsense reasoning
    beside: Table 5
    rows: {full: Finetuned Transformer LM}
    columns: [Story Cloze, RACE-m, RACE-h, RACE]
  Table 4:
    title: Semantic similarity and classification
    beside: Table 5
    rows: {full: Finetuned Transformer LM}
    columns: [CoLA, SST-2, MRPC, STS-B, QQP, GLUE]
averages: # each may use the ones above it
  MNLI: [MNLI-m, MNLI-mm]
  Avg. Score: [CoLA, SST-2, MRPC, STS-B, QQP, MNLI, QNLI, RTE]
  MRPC in GLUE: [MRPC, MRPC accuracy]
  STS-B in GLUE: [STS-B, STS-B Spearman]
  QQP in GLUE: [QQP, QQP accuracy]
  GLUE: [CoLA, SST-2, MRPC in GLUE, STS-B in GLUE, QQP in GLUE, MNLI, QNLI, RTE, WNLI]
curves: {layers: Figure 2 (left), zero-shot: Figure 2 (right)}
