# The claims that are judged in each of this paper's studies. The `claims` of a study in params.yaml override these.

gpt1:
  pretraining-helps:
    {says: Pretraining helps, better: full, worse: no-pretraining, column: word-order, paper_column: Avg. Score}
  transformer-beats-lstm:
    {says: The Transformer beats the LSTM, better: full, worse: lstm, column: word-order, paper_column: Avg. Score,
     question: lstm}
  aux-lm-helps: # the paper says this of its large tasks only
    {says: The auxiliary loss helps, better: full, worse: no-aux-lm, column: word-order, paper_column: MNLI}
