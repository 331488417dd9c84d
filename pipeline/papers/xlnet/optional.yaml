# Studies that params.yaml leaves out. `lm-ablate add NAME` copies one into it, with its runs.
studies:
  xlnet-vs-bert: # XLNet's Table 1, and its classification sets
    paper: xlnet
    table: Table 1
    corpus: {source: novels}
    tokenizer: {vocabulary: 4096, normalise: nfkc-lowercase}
    model: {family: xlnet, memory: 96, layers: 4, width: 128, heads: 4, inner: 512, dropout: 0.0, init_std: 0.05}
    pretrain:
      {objective: permutation, steps: 1200, batch: 16, length: 126, lr: 2e-3, schedule: linear, epsilon: 1e-6,
       snapshots: 2}
    finetune: {epochs: 1, length: 126, examples: 2000, lr: 1e-3, layer_decay: 0.75, epsilon: 1e-6, lm_weight: 0}
    tasks: [squad1, squad2, race, mnli, qnli, qqp, rte, sst2, mrpc, cola, stsb, imdb]
    optional_tasks: [yelp2, yelp5, ag-news, dbpedia] # under `tasks` they are downloaded
    rows:
      bert: {run: xlnet-vs-bert-bert, label: BERT-Large (best of 3)}
      xlnet: {run: xlnet-vs-bert-xlnet, label: XLNet-Large-wikibooks}

runs:
  xlnet-vs-bert-bert:
    {study: xlnet-vs-bert, model: {family: bert, memory: 0, init_waves: true},
     pretrain: {objective: masked, k: 6.67, span: 1, bidirectional: false, next_sentence: true, short_start: 0.9}}
  xlnet-vs-bert-xlnet: {study: xlnet-vs-bert}
