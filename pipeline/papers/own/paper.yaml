# The layout of the tables of a study that follows no paper.
name: own
title: An ablation
ablation: Results
tables:
  Results: {title: Every row on every task, columns: []}
  Perplexity: {title: Every row on held-out text, columns: [held-out PPL]}
perplexities:
  held-out PPL: {at: trained, unit: word}
curves: {layers: Figure 2 (left), zero-shot: Figure 2 (right)} # GPT-1's names for them
