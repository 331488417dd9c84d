# The claims that are judged in each of this paper's studies. The `claims` of a study in params.yaml override these.

intro:
  recurrence-helps:
    {says: Recurrence helps, better: full, worse: no-recurrence, column: held-out PPL, paper_column: PPL init,
     paper_rows: [128M / recurrence / Ours / Full, 128M / no recurrence / Ours / Full], question: memory}
  relative-beats-absolute:
    {says: "Without recurrence, relative positions beat absolute ones",
     better: no-recurrence, worse: absolute, column: held-out PPL, kind: paper}
  transformer-beats-lstm:
    {says: Transformer-XL beats an LSTM of equal size, better: full, worse: lstm, column: held-out PPL, question: lstm}

txl-code:
  memory-helps:
    says: Recurrence helps
    better: full
    worse: no-memory
    column: PPL init
    paper_rows: [128M / recurrence / Ours / Full, 128M / no recurrence / Ours / Full]
    kind: paper
    question: memory
    needs:
      - {says: Without memory the model still gains from the last quarter of its segment,
         better: no-memory, column: Context 25 to 32, worse_column: Context 17 to 24}
  memory-mends-fragmentation:
    {says: The gap in favour of memory is higher at a segment's start than at its end, kind: mechanism, question: memory,
     better: full, worse: no-memory, column: Segment's start, minus: {column: Segment's end},
     remark: "without memory those tokens have almost no context, so any carried state would show this"}
  memory-reaches-further:
    says: The gap in favour of memory is higher on tokens last seen beyond the segment than on first mentions
    better: full
    worse: no-memory
    column: Repeats 33 to 64 back
    minus: {column: First mentions}
    kind: mechanism
    question: memory
    needs:
      - {says: Without memory the model still gains from the last quarter of its segment,
         better: no-memory, column: Context 25 to 32, worse_column: Context 17 to 24}
  longer-attention-helps:
    says: Longer attention than in training lowers perplexity
    better: full
    worse: full
    column: PPL longer
    worse_column: PPL init
    paper_column: PPL best
    paper_rows: [128M / recurrence / Ours / Full, 128M / recurrence / Ours / Full]
    remark: "this is at the longer length that is best on validation text, and the study's table of lengths shows which others hurt"
    kind: paper
    question: attention-length
    needs:
      - {says: The model still gains from the last quarter of its attention length,
         column: At length 64, worse_column: At length 48}
  longer-attention-helps-what-it-sees:
    says: Longer attention helps on the tokens that it brings into view
    better: full
    worse: full
    column: Far repeats at 128
    worse_column: Far repeats at 64
    remark: "these are few of the tokens, so this does not show that the model as a whole gains at this length"
    kind: mechanism
    question: attention-length
    needs:
      - {says: The model still gains from the last quarter of its attention length,
         column: At length 64, worse_column: At length 48}
  longer-attention-suits-its-encoding:
    says: Transformer-XL's positions cope with longer attention better than Shaw's
    better: full
    worse: full
    column: PPL longer
    worse_column: PPL init
    minus: {better: shaw, worse: shaw}
    remark: "all longer distances share the last of Shaw's embeddings, which few tokens train"
    kind: paper
    question: attention-length
    needs:
      - {says: The model still gains from the last quarter of its attention length,
         column: At length 64, worse_column: At length 48}
  transformer-beats-lstm:
    says: Transformer-XL has a lower perplexity than an LSTM of equal size
    better: full
    worse: lstm
    column: PPL init
    kind: mechanism
    question: lstm
  transformer-copies-better:
    says: The gap in favour of the Transformer is higher on repeats than on first mentions
    better: full
    worse: lstm
    column: Repeats
    minus: {column: First mentions}
    kind: mechanism
    question: lstm
    needs: [{says: The Transformer copies, worse: full, column: Far repeats at 128, worse_column: Far repeats at 64}]
  # Kaplan et al. 2020, section 3.2.1. Neither row has a memory, so both were trained on the short contexts too.
  transformer-uses-context-better:
    says: The gap in favour of the Transformer is higher late in the context than early
    better: no-memory
    worse: lstm-no-state
    column: Segment's end
    minus: {column: Segment's start}
    remark: "this compares the rows that have no memory and no carried state, and doing worse early counts here too"
    kind: mechanism
    question: lstm
    needs:
      - {says: Without memory the Transformer still gains from the last quarter of its segment,
         worse: no-memory, column: Context 25 to 32, worse_column: Context 17 to 24}

txl-prose: txl-code

txl: # Table 6, with one claim of Table 10 and a control
  recurrence-helps: {says: Recurrence helps, better: full, worse: no-recurrence, column: PPL best, question: memory}
  recurrence-helps-at-equal-memory: # Table 10
    {says: Recurrence helps at equal GPU memory, better: full, worse: long-segment, column: PPL best,
     enabled: false, question: memory}
  encoding-beats-shaw:
    {says: "With recurrence, Transformer-XL's relative positions beat Shaw's",
     better: full, worse: shaw, column: PPL best}
  encoding-beats-vaswani:
    {says: "Without recurrence, relative positions beat Vaswani's sinusoidal ones",
     better: no-recurrence-half, worse: vaswani, column: PPL best}
  encoding-beats-al-rfou:
    {says: "Without recurrence, relative positions beat Al-Rfou's learned ones",
     better: no-recurrence-half, worse: al-rfou, column: PPL best}
  full-loss-beats-half: # The row with the half loss has twice the batch, so that both have as many targets.
    {says: "With as many targets, a loss on all positions beats one on the last half",
     better: full, worse: half-equal, column: PPL best, kind: mechanism, paper_column: PPL best,
     paper_rows: [128M / recurrence / Ours / Full, 128M / recurrence / Ours / Half]}
  # A tiny model gains nothing from so long a context. txl-code judges this claim with that precondition.
  longer-attention-helps:
    {says: Longer attention helps Transformer-XL's encoding, enabled: false,
     better: full, column: PPL longer, worse: full, worse_column: PPL init, paper_column: PPL best,
     kind: paper, question: attention-length}
  beats-itself:
    {says: The same model on new seeds does worse,
     better: full, worse: again, column: PPL best, control: unresolved}

txl-shuffled: # Table 7
  recurrence-helps-without-long-dependencies:
    {says: Recurrence helps on shuffled sentences, better: full, worse: no-recurrence, column: PPL, question: memory}
  encoding-beats-shaw:
    {says: "On shuffled sentences, Transformer-XL's relative positions beat Shaw's",
     better: full, worse: shaw, column: PPL}

txl-planted:
  finds-planted-dependency:
    {says: Recurrence finds a planted dependency, better: full, worse: no-recurrence, column: PPL, control: holds}
