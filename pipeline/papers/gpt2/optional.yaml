# Studies that params.yaml leaves out. `lm-ablate add NAME` copies one into it, with its runs.
studies:
  gpt2-117m: # the released model alone, beside the paper's row for it
    paper: gpt2
    corpus: {source: novels}
    tokenizer: {kind: byte} # the model brings its own
    perplexity: {characters: 2000, stride: 512}
    tasks: [lambada, wikitext-2, wikitext-103, wikitext-raw, ptb, enwik8, wsc273, cnn-dailymail, wmt14-en-fr,
            wmt14-fr-en, natural-questions]
    optional_tasks: [cbt-cn, cbt-ne, text8, one-billion-word, coqa] # under `tasks` they are downloaded
    prompting: {first: {cnn-dailymail: 40, wmt14-en-fr: 60, wmt14-fr-en: 60, natural-questions: 500}}
    rows: {released: {run: gpt2-117m, label: 117M}}

runs:
  gpt2-117m:
    {study: gpt2-117m, model: {family: gpt2}, released: openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e}
