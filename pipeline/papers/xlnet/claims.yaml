# The claims that are judged in each of this paper's studies. The `claims` of a study in params.yaml override these.

xlnet-code:
  memory-helps:
    {says: XLNet's memory helps to fill gaps, kind: mechanism, question: memory,
     better: k6, worse: no-memory, column: Single tokens, paper_column: RACE, paper_rows: [XLNet-Base (K=6), "- memory"]}
  memory-is-read:
    says: The gap in favour of XLNet's memory is higher where only it holds the answer than on first mentions
    better: k6
    worse: no-memory
    column: Only in memory
    minus: {column: First mentions}
    kind: mechanism
    question: memory
    needs: [{says: The model copies from its window, worse: k6, column: In the window, worse_column: First mentions}]
  spans-help-long-gaps:
    {says: Spans help on long gaps, kind: mechanism, question: span, better: spans, worse: k6, column: Long gaps,
     paper_column: RACE, paper_rows: [XLNet-Base (K=6), "- span-based pred"]}
  spans-help-single-tokens:
    {says: Spans help on single tokens, kind: mechanism, question: span, better: spans, worse: k6, column: Single tokens}
  spans-suit-long-gaps:
    says: The gap in favour of spans is higher on long gaps than on single tokens
    better: spans
    worse: k6
    column: Long gaps
    minus: {column: Single tokens}
    remark: "a loss on single tokens counts here too, so this shows that each row suits its own gaps, and not that spans help"
    kind: mechanism
    question: span
    needs: [{says: Hiding a token's neighbours hurts, better: k6, column: Single tokens, worse_column: Long gaps}]
  # K sets both the number of targets and how much of the context is hidden. Wettig et al. 2023 part the two for masking.
  more-targets-help:
    {says: "With as much hidden, more targets help", kind: mechanism, question: k,
     better: k2, worse: k2-few, column: Single tokens, remark: "this compares 48 targets a window with 8, at equal steps"}
  more-context-helps:
    says: "With as many targets, K = 6 beats K = 2"
    better: k6-few
    worse: k2-few
    column: Single tokens
    remark: "single tokens are more like the training of K = 6, and the rows share one learning rate"
    kind: mechanism
    question: k
    needs:
      - {says: Hiding a token's neighbours hurts, worse: k6-few, column: Single tokens, worse_column: Long gaps}
  more-context-helps-long-gaps: # the control of the claim before
    {says: "With as many targets, K = 6 beats K = 2 on long gaps", kind: mechanism, question: k,
     better: k6-few, worse: k2-few, column: Long gaps,
     remark: "long gaps are more like the training of K = 2, and in a pilot another learning rate moved a row by 0.16"}
  still-more-context-helps:
    {says: "With as many targets, K = 12 beats K = 6", kind: mechanism, question: k,
     better: k12, worse: k6-few, column: Single tokens,
     remark: "the rows share one learning rate, and in a pilot another rate moved a row by 0.16"}
  partial-prediction-helps:
    {says: "With all targets scored, K = 6 beats K = 2", kind: mechanism, question: k,
     better: k6, worse: k2, column: Single tokens, remark: K = 2 has three times the targets}

xlnet-prose: xlnet-code

xlnet: # Table 6
  # The paper's own claims need a model that beats a trivial baseline on its tasks, so only large profiles enable them.
  xlnet-beats-bert: {enabled: false, says: XLNet beats BERT, better: k6, worse: bert, column: MNLI-m}
  backbone-helps: {enabled: false, says: The Transformer-XL backbone helps, better: dae, worse: bert, column: MNLI-m}
  permutation-beats-dae: {enabled: false, says: Permutation beats denoising, better: k6, worse: dae, column: MNLI-m}
  memory-helps: {enabled: false, says: XLNet's memory helps, better: k6, worse: no-memory, column: RACE,
                 question: memory}
  spans-help: {enabled: false, says: Span prediction helps, better: k6, worse: no-spans, column: MNLI-m, question: span}
  k6-beats-k7: {enabled: false, says: K = 6 beats K = 7, better: k6, worse: k7, column: RACE, question: k}
  bidirectional-data-helps:
    {enabled: false, says: Bidirectional data helps, better: k6, worse: no-bidirectional, column: MNLI-m}
  next-sentence-hurts:
    {enabled: false, says: The next-sentence loss hurts, better: k6, worse: next-sentence, column: MNLI-m,
     remark: the paper says only that it does not necessarily help}
  # The same parts, judged by how well a row fills gaps. The paper does not test these.
  backbone-helps-cloze:
    {says: The Transformer-XL backbone helps to fill gaps, better: dae, worse: bert, column: Single tokens,
     paper_column: MNLI-m, remark: "only BERT has the next-sentence loss and a short start, and it may be worse than the bigram"}
  permutation-beats-dae-cloze: # Both rows have single targets.
    {says: Permutation beats denoising at filling gaps, better: no-spans, worse: dae, column: Single tokens,
     paper_column: MNLI-m, paper_rows: [XLNet-Base (K=6), DAE + Transformer-XL], kind: mechanism}
  memory-helps-cloze:
    {says: XLNet's memory helps to fill gaps, better: k6, worse: no-memory, column: Single tokens, paper_column: RACE,
     question: memory}
  spans-help-cloze:
    {says: The gap in favour of spans is higher on long gaps than on single tokens, better: k6, worse: no-spans,
     column: Long gaps, minus: {column: Single tokens}, kind: mechanism, question: span,
     remark: "a loss on single tokens counts here too, so this shows that each row suits its own gaps, and not that spans help"}
  bidirectional-data-helps-cloze:
    {says: Bidirectional data helps to fill gaps, better: k6, worse: no-bidirectional, column: Single tokens,
     paper_column: MNLI-m, remark: "the gaps are in forward text, of which the other row reads twice as much"}
  next-sentence-hurts-cloze:
    {says: The next-sentence loss makes gaps harder to fill, better: k6, worse: next-sentence, column: Single tokens,
     paper_column: MNLI-m}

xlnet-vs-bert:
  xlnet-beats-bert: {says: XLNet beats BERT on the same data, better: xlnet, worse: bert, column: MNLI}
