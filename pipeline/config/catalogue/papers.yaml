# The layout of each paper's tables. Names are spelt as in pipeline/reporting/published.csv.
papers:
  own: # for a study that follows no paper
    title: An ablation
    ablation: Results
    tables:
      Results: {title: Every row on every task, columns: []}
      Perplexity: {title: Every row on held-out text, columns: [held-out PPL]}
    perplexities:
      held-out PPL: {at: trained, unit: word}

  gpt1:
    title: "GPT-1: Improving Language Understanding by Generative Pre-Training (Radford et al., 2018)"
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

  gpt2:
    title: "GPT-2: Language Models are Unsupervised Multitask Learners (Radford et al., 2019)"
    ablation: Table 3
    ladder: true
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

  transformer-xl:
    title: "Transformer-XL: Attentive Language Models Beyond a Fixed-Length Context (Dai et al., 2019)"
    ablation: Table 6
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
        all_rows: true
        columns: [PPL init, PPL best, Attn Len, PPL best on test]
        note: Rows have the paper's names and lengths; ours are under "Segment". Its figures are per word.
      Table 8:
        title: Relative effective context length (RECL)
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
      Control:
        title: A planted dependency
        columns: [PPL]
        note: The best possible perplexity is 1.80 with the twelfth word back in sight, and 4 without.
    perplexities: # `at` is the attention length; the best is chosen on validation text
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

  xlnet:
    title: "XLNet: Generalized Autoregressive Pretraining for Language Understanding (Yang et al., 2019)"
    ablation: Table 6
    median: true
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
    averages:
      MNLI: [MNLI-m, MNLI-mm]
    columns:
      race:
        RACE: {metric: accuracy}
        RACE Middle: {metric: accuracy, subset: middle, main: false}
        RACE High: {metric: accuracy, subset: high, main: false}
      qqp: {QQP: {metric: accuracy}}
      mrpc: {MRPC: {metric: accuracy}}
