# Rough sizes, for estimates alone. They are known before anything is downloaded.
corpora: # distinct words, megabytes of text, and the documents or sections in each held-out split if it has its own
  sotu: {megabytes: 12, documents: 249}
  planted: {words: 9, megabytes: 1.1, documents: 120} # as if its words had the usual length
  novels: {megabytes: 78, documents: 100}
  python-code: {megabytes: 51, documents: 2500}
  wikitext-2: {words: 33278, megabytes: 13, held_out: 60, held_out_megabytes: 1.2}
  wikitext-103: {words: 267735, megabytes: 540, held_out: 60, held_out_megabytes: 1.2}
  ptb: {words: 10000, megabytes: 6, held_out: 50, held_out_megabytes: 0.4}
  enwik8: {megabytes: 100, held_out: 50, held_out_megabytes: 5}
  text8: {megabytes: 100, held_out: 50, held_out_megabytes: 5}
  one-billion-word: {words: 793471, megabytes: 4200, held_out: 50, held_out_megabytes: 0.8}
  bookcorpus: {megabytes: 4600, held_out: 500, held_out_megabytes: 32}
  openwebtext: {megabytes: 39000, held_out: 4000, held_out_megabytes: 20}

words: # that a model reads for one example or one choice, prompt included
  {cola: 8, sst2: 10, mrpc: 44, stsb: 23, qqp: 22, mnli: 29, qnli: 38, rte: 51, wnli: 29, snli: 21, scitail: 32,
   race: 321, story-cloze: 45, imdb: 229, yelp2: 135, yelp5: 135, ag-news: 38, dbpedia: 48, squad1: 130, squad2: 130,
   rotten-tomatoes: 21, dprd: 15, lambada: 58, cbt-cn: 650, cbt-ne: 650, wikitext-2: 4020, wikitext-103: 4020,
   wikitext-raw: 4020, ptb: 1573, enwik8: 17000, text8: 17000, one-billion-word: 3100, wsc273: 34, zorro: 14, coqa: 500,
   cnn-dailymail: 700, wmt14-en-fr: 200, wmt14-fr-en: 200, natural-questions: 150}

released: # by name on the hub
  openai-community/gpt2: {family: gpt2, layers: 12, width: 768, heads: 12, inner: 3072, context: 1024, vocabulary: 50257}
  openai-community/gpt2-medium: {family: gpt2, layers: 24, width: 1024, heads: 16, inner: 4096, context: 1024, vocabulary: 50257}
  openai-community/gpt2-large: {family: gpt2, layers: 36, width: 1280, heads: 20, inner: 5120, context: 1024, vocabulary: 50257}
  openai-community/gpt2-xl: {family: gpt2, layers: 48, width: 1600, heads: 25, inner: 6400, context: 1024, vocabulary: 50257}
  openai-community/openai-gpt: {family: gpt1, layers: 12, width: 768, heads: 12, inner: 3072, context: 512, vocabulary: 40478}
  google-bert/bert-base-uncased: {family: bert, layers: 12, width: 768, heads: 12, inner: 3072, context: 512, vocabulary: 30525}
  xlnet/xlnet-base-cased: {family: xlnet, layers: 12, width: 768, heads: 12, inner: 3072, context: 512, vocabulary: 32003}

devices: # the makers' dense TFLOP/s: in 16 bits, and in float32
  {t4: [65, 8.1], v100: [125, 15.7], l4: [121, 30.3], rtx4090: [165, 82.6], a100: [312, 19.5], h100: [989, 67], h200: [989, 67]}
