# The five questions that a summary opens with. The figures under `paper` are those of the papers' published.csv.
# The costs are what `lm-ablate plan --device a100` estimates for one seed of one row, under the profile `paper`.

memory:
  title: Does a memory of earlier segments help?
  paper: >-
    Yes. It lowers Transformer-XL's perplexity from 29.59 to 27.02, and raises XLNet's score on RACE from 65.55 to 66.66.
  full_size: >-
    By its FLOPs, one seed of one row takes about 3 hours of an A100 for Transformer-XL, and about 13 days for XLNet.
    XLNet's gap is on RACE, where a model of under a million parameters does no better than the longest option.
  pilots:
    txl-code: >-
      Recurrence gained 0.21. Transformer-XL gained 0.021 from the last quarter of its attention length,
      and without memory 0.030 from the last quarter of its segment.
    xlnet-code: >-
      XLNet's memory gained 0.05 on all gaps, and 0.19 on those whose answer only it holds.
      XLNet did 0.39 better on answers that were in its window than on first mentions, so it seemed to copy.
      On single tokens it beat its floor by 0.60 after 18M tokens and by 0.19 after 6M, but not after 2M.

attention-length:
  title: Does longer attention than in training help?
  paper: >-
    Yes, with Transformer-XL's own positions. Perplexity falls from 27.02 to 26.77, while with Shaw's it stays at 27.94.
  full_size: By its FLOPs, one seed of one row takes about 3 hours of an A100.
  pilots:
    txl-code: >-
      Longer attention gained 0.015 on all tokens, and 0.45 on those that it brings into view.
      The row with Shaw's positions was not piloted.

lstm:
  title: Does the Transformer beat the LSTM?
  paper: Yes. GPT-1's average score after fine-tuning is 74.7, against 69.1 for an LSTM.
  full_size: >-
    By its FLOPs, one seed of GPT-1 takes about 11 days of an A100. The paper's gap is on GLUE.
    On its SST-2 and MNLI, a trivial baseline matches a model of under a million parameters.
  pilots:
    txl-code: >-
      The LSTM was piloted only at 1M tokens of this corpus. On 4M tokens of other Python code, two seeds had given
      the Transformer a lead of 0.07 and 0.15, and of 0.50 and 0.60 on repeats.

span:
  title: Does predicting spans help?
  chosen_afterwards: true
  paper: Yes. It raises XLNet's score on RACE from 65.95 to 66.66, and on MNLI from 85.49 to 85.63.
  full_size: >-
    By its FLOPs, one seed of one row takes about 13 days of an A100.
    Spans are not judged on extraction, where none of our small encoders beat a trivial baseline.
    On MNLI, the gap between two small models varies by
    1.6 points or more between seeds. At that spread, the paper's gap would need about a thousand seeds.
  pilots:
    xlnet-code: Spans were piloted only at 2M tokens, where they gained 0.03 on long gaps and lost 0.12 on single tokens.

k:
  title: How many tokens should XLNet predict?
  chosen_afterwards: true
  paper: >-
    It uses one in six, and compares only K = 6 with K = 7. Neither wins: they score 66.66 and 66.05 on RACE,
    and 85.63 and 85.84 on MNLI.
  full_size: >-
    By its FLOPs, one seed of one row takes about 13 days of an A100. If a gap varies by 1.6 points between seeds,
    the paper's gap on MNLI would need over 400 seeds.
  pilots:
    xlnet-code: >-
      K was piloted only at 2M tokens. More targets gained 1.0, and at equal targets K = 6 gained 0.21 over K = 2.
      A learning rate of 5e-3 in place of 3e-3 moved the two rows of K = 2 by -0.06 and +0.16,
      so a gap of that size may be an effect of the rate that the rows share.
