# The claims that are judged in each of this paper's studies. The `claims` of a study in params.yaml override these.

gpt2:
  medium-beats-small:
    {says: The 2nd size beats the 1st,
     better: medium, worse: small, column: held-out PPL, paper_column: WikiText-103, kind: paper}
  large-beats-medium:
    {says: The 3rd size beats the 2nd,
     better: large, worse: medium, column: held-out PPL, paper_column: WikiText-103, kind: paper}
  xl-beats-large:
    {says: The 4th size beats the 3rd,
     better: xl, worse: large, column: held-out PPL, paper_column: WikiText-103, kind: paper}
