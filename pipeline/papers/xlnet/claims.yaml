# The claims that are judged in each of this paper's studies. The `claims` of a study in params.yaml override these.

xlnet: # Table 6
  xlnet-beats-bert: {says: XLNet beats BERT, better: k6, worse: bert, column: word-order, paper_column: MNLI-m}
  backbone-helps:
    {says: The Transformer-XL backbone helps, better: dae, worse: bert, column: word-order, paper_column: MNLI-m}
  permutation-beats-dae:
    {says: Permutation beats denoising, better: k6, worse: dae, column: word-order, paper_column: MNLI-m}
  memory-helps: {says: Memory helps, better: k6, worse: no-memory, column: word-order, paper_column: RACE,
     question: memory}
  spans-help: {says: Span prediction helps, better: k6, worse: no-spans, column: word-order, paper_column: MNLI-m,
     question: span}
  bidirectional-data-helps:
    {says: Bidirectional data helps, better: k6, worse: no-bidirectional, column: word-order, paper_column: MNLI-m}
  next-sentence-hurts:
    {says: The next-sentence loss hurts, better: k6, worse: next-sentence, column: word-order, paper_column: MNLI-m,
     remark: the paper says only that it does not necessarily help}
  # The last four again, without fine-tuning. The paper does not test these.
  memory-helps-cloze:
    {says: Memory helps, better: k6, worse: no-memory, column: cloze, remark: both are scored with no memory,
     kind: mechanism, question: memory}
  spans-help-cloze: {says: Span prediction helps, better: k6, worse: no-spans, column: cloze,
     kind: mechanism, question: span}
  bidirectional-data-helps-cloze: {says: Bidirectional data helps, better: k6, worse: no-bidirectional, column: cloze,
     kind: mechanism}
  next-sentence-hurts-cloze: {says: The next-sentence loss hurts, better: k6, worse: next-sentence, column: cloze,
     kind: mechanism}

xlnet-vs-bert:
  xlnet-beats-bert: {says: XLNet beats BERT on the same data, better: xlnet, worse: bert, column: MNLI}
