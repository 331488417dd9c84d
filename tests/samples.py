"""A data folder with a few made-up examples of each of GPT-2's tasks, in the published layouts."""

import json

from tests.helpers import NOUNS, archive, made_up_text

BILLION = "one-billion-word/1-billion-word-language-modeling-benchmark-r13output.tar.gz"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def cbt(answer):
    story = "".join(f"{n} `` The {NOUNS[n % 12]} does n't pay {answer} , '' he said .\n" for n in range(1, 21))
    return f"{story}21 The XXXXX 's law -LRB- old -RRB- hides .\t{answer}\t\t{'|'.join(NOUNS[:10])}\n\n"


def schema(before, pronoun, after, answers, right):
    options = "".join(f"<answer>{answer} </answer>" for answer in answers)
    text = f"<text><txt1>\n{before}</txt1><pron> {pronoun} </pron><txt2>{after}\n</txt2></text>"
    return f"<schema>{text}<answers>{options}</answers><correctAnswer>{right}</correctAnswer></schema>\n"


def story(n):
    turns = [[{"input_text": text, "turn_id": t} for t, text in enumerate(each, 1)] for each in ANSWERS]
    return {"story": made_up_text(n, 2), "questions": turns[0], "answers": turns[1]} | {
        "additional_answers": {"0": turns[2], "1": turns[2], "2": turns[2]}
    }


def articles(seeds):
    return "".join(f" \n = Title {n} = \n \n {made_up_text(n, 4).replace('.', ' .')} 1 @,@ 000 \n" for n in seeds)


ANSWERS = [["Who pays?", "Why?"], ["the old dog", "fear"], ["a dog", "it fears the law"]]
SENTENCES = "".join(f" {made_up_text(n, 1).lower().strip('.')} N \n" for n in range(6))
SGM = '<srcset>\n<doc docid="a">\n<seg id="1">{0} one & two.</seg>\n<seg id="2">{0} three.</seg>\n</doc>\n</srcset>\n'
FILES = {
    "lambada/lambada_test.jsonl": lines({"text": made_up_text(n, 1 + n % 2).strip(".")} for n in range(8)),
    "cbt/CBTest.tgz": archive(
        {f"CBTest/data/cbtest_{k}_valid_2000ex.txt": cbt("dog") + cbt("law") for k in ("CN", "NE")}
    ),
    "wsc273/WSCollection.xml": "<collection>"
    + schema("The dog fears the army because", "it", " is small.", ["The dog", "The army"], " A. ")
    + schema("The dog fears the army because", "it", " is brave.", ["The dog", "The army"], "B")
    + schema("Ann paid the child.", "Her", "bank was old.", ["Ann", "The child"], "B ")
    + "</collection>",
    "coqa/coqa-dev-v1.0.json": json.dumps({"version": "1.0", "data": [story(0), story(1)]}),
    "nq_open/NQ-open.dev.jsonl": lines({"question": f"who pays the {n}", "answer": [n, "law"]} for n in NOUNS[:4]),
    "cnn_dailymail/test.jsonl": lines(
        {"article": made_up_text(n, 6), "highlights": made_up_text(n, 2)} for n in (0, 1)
    ),
    "wmt14/test-full.tgz": archive(
        {f"test-full/newstest2014-fren-{side}.{k}.sgm": SGM.format(k) for side in ("src", "ref") for k in ("en", "fr")}
    ),
    "wikitext-2/wiki.train.tokens": articles([0, 1]),
    "wikitext-2/wiki.test.tokens": articles([1, 2, 3]),
    "wikitext-103/wiki.test.tokens": articles([1, 2, 3]),
    "wikitext-2-raw/wiki.test.raw": articles([1, 2, 3]),
    "ptb/ptb.test.txt": SENTENCES,
    "enwik8/enwik8": made_up_text(0, 30),
    "text8/text8": made_up_text(1, 30).lower(),
    BILLION: archive({"top/heldout/news.en.heldout-00000-of-00050": SENTENCES.replace(" N", " .")}),
}


def zero_shot_data(folder, **changes):
    for name, content in (FILES | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder
