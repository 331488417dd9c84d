# Rough sizes, for estimates alone. They are known before anything is downloaded.
corpora: # megabytes of text, and the documents or sections in each held-out split if it has its own
  sotu: {megabytes: 12, documents: 249}
  novels: {megabytes: 38, documents: 63}
  wikitext-2: {megabytes: 13, held_out: 60, held_out_megabytes: 1.2}
  wikitext-103: {megabytes: 540, held_out: 60, held_out_megabytes: 1.2}
  ptb: {megabytes: 6, held_out: 50, held_out_megabytes: 0.4}
  enwik8: {megabytes: 100, held_out: 50, held_out_megabytes: 5}
  text8: {megabytes: 100, held_out: 50, held_out_megabytes: 5}
  one-billion-word: {megabytes: 4200, held_out: 50, held_out_megabytes: 0.8}
  bookcorpus: {megabytes: 4600, held_out: 500, held_out_megabytes: 32}
  openwebtext: {megabytes: 39000, held_out: 4000, held_out_megabytes: 20}

words: # that a model reads for one example or one choice, prompt included
  {cola: 8, sst2: 10, mrpc: 44, stsb: 23, qqp: 22, mnli: 29, qnli: 38, rte: 51, wnli: 29, snli: 21, scitail: 32,
   race: 321, story-cloze: 45, imdb: 229, yelp2: 135, yelp5: 135, ag-news: 38, dbpedia: 48, squad1: 130, squad2: 130,
   rotten-tomatoes: 21, dprd: 15, lambada: 58, cbt-cn: 650, cbt-ne: 650, wikitext-2: 4020, wikitext-103: 4020,
   wikitext-raw: 4020, ptb: 1573, enwik8: 17000, text8: 17000, one-billion-word: 3100, wsc273: 34, coqa: 500,
   cnn-dailymail: 700, wmt14-en-fr: 200, wmt14-fr-en: 200, natural-questions: 150}

devices: # the makers' dense TFLOP/s: in bfloat16 where it has that, and in float32
  {t4: [8.1, 8.1], v100: [15.7, 15.7], l4: [121, 30.3], rtx4090: [165, 82.6], a100: [312, 19.5], h100: [989, 67], h200: [989, 67]}
