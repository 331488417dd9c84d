# The five questions that a summary opens with. The figures under `paper` are those of the papers' published.csv.
# The costs are what `lm-ablate plan --device a100` estimates for one seed of one row, under the profile `paper`.

memory:
  title: Does a memory of earlier segments help?
  paper: >-
    Yes. It lowers Transformer-XL's perplexity from 29.59 to 27.02, and raises XLNet's score on RACE from 65.55 to 66.66.
  full_size: >-
    By its FLOPs, one seed of one row takes about 3 hours of an A100 for Transformer-XL, and about 13 days for XLNet.
    XLNet's gap is on RACE, where a model of under a million parameters does no better than the longest option.

attention-length:
  title: Does longer attention than in training help?
  paper: >-
    Yes, with Transformer-XL's own positions. Perplexity falls from 27.02 to 26.77, while with Shaw's it stays at 27.94.
  full_size: By its FLOPs, one seed of one row takes about 3 hours of an A100.

lstm:
  title: Does the Transformer beat the LSTM?
  paper: Yes. GPT-1's average score after fine-tuning is 74.7, against 69.1 for an LSTM.
  full_size: >-
    By its FLOPs, one seed of GPT-1 takes about 11 days of an A100. The paper's gap is on GLUE.
    On its SST-2 and MNLI, a trivial baseline matches a model of under a million parameters.

span:
  title: Does predicting spans help?
  paper: Yes. It raises XLNet's score on RACE from 65.95 to 66.66, and on MNLI from 85.49 to 85.63.
  full_size: >-
    By its FLOPs, one seed of one row takes about 13 days of an A100.
    Spans are not judged on extraction, where none of our small encoders beat a trivial baseline.
    On MNLI, the gap between two small models varies by
    1.6 points or more between seeds. At that spread, the paper's gap would need about a thousand seeds.

k:
  title: How many tokens should XLNet predict?
  paper: >-
    It uses one in six, and compares only K = 6 with K = 7. Neither wins: they score 66.66 and 66.05 on RACE,
    and 85.63 and 85.84 on MNLI.
  full_size: >-
    By its FLOPs, one seed of one row takes about 13 days of an A100. If a gap varies by 1.6 points between seeds,
    the paper's gap on MNLI would need over 400 seeds.
