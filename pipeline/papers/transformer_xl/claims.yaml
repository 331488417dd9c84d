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
  full-loss-beats-half:
    {says: A loss on all positions beats one on the last half, better: full, worse: half, column: PPL best,
     remark: here the half loss has half as many targets}
  # The next five test the paper's statement that only its own encoding gains from longer attention.
  # Each compares one row with itself, at two attention lengths.
  longer-attention-helps:
    {says: Longer attention helps Transformer-XL's encoding,
     better: full, column: PPL longer, worse: full, worse_column: PPL init, paper_column: PPL best,
     kind: paper, question: attention-length}
  longer-attention-helps-without-recurrence:
    {says: Longer attention helps Transformer-XL's encoding without recurrence,
     better: no-recurrence, column: PPL longer, worse: no-recurrence, worse_column: PPL init, paper_column: PPL best,
     kind: paper, question: attention-length}
  longer-attention-hurts-shaw:
    {says: Longer attention hurts Shaw's encoding, remark: the paper says only that it gains nothing,
     better: shaw, column: PPL init, worse: shaw, worse_column: PPL longer}
  longer-attention-hurts-vaswani:
    {says: Longer attention hurts Vaswani's encoding, remark: the paper says only that it gains nothing,
     better: vaswani, column: PPL init, worse: vaswani, worse_column: PPL longer}
  longer-attention-hurts-al-rfou:
    {says: Longer attention hurts Al-Rfou's encoding, remark: the paper says only that it gains nothing,
     better: al-rfou, column: PPL init, worse: al-rfou, worse_column: PPL longer}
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
