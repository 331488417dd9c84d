"""A data folder with a few made-up examples of each of GPT-2's tasks, in the published layouts."""

import json

from tests.helpers import NOUNS, archive, made_up_text
from tests.saving import lines, save

BILLION_WORD_ARCHIVE = "one-billion-word/1-billion-word-language-modeling-benchmark-r13output.tar.gz"
TREEBANK_SENTENCES = "".join(f" {made_up_text(seed, 1).lower().strip('.')} N \n" for seed in range(6))


def cbt_passage(answer):
    """Return one example of the Children's Book Test, whose candidates are the first ten of NOUNS."""
    story = "".join(
        f"{number} `` The {NOUNS[number % 12]} does n't pay {answer} , '' he said .\n" for number in range(1, 21)
    )
    return f"{story}21 The XXXXX 's law -LRB- old -RRB- hides .\t{answer}\t\t{'|'.join(NOUNS[:10])}\n\n"


def winograd_schema(before, pronoun, after, answers, correct):
    """Return one schema as XML, with the stray white space that the published file has."""
    options = "".join(f"<answer>{answer} </answer>" for answer in answers)
    text = f"<text><txt1>\n{before}</txt1><pron> {pronoun} </pron><txt2>{after}\n</txt2></text>"
    return f"<schema>{text}<answers>{options}</answers><correctAnswer>{correct}</correctAnswer></schema>\n"


def coqa_turns(*texts):
    return [{"input_text": text, "turn_id": number} for number, text in enumerate(texts, 1)]


def coqa_story(seed):
    other_answers = coqa_turns("a dog", "it fears the law")
    return {
        "story": made_up_text(seed, 2),
        "questions": coqa_turns("Who pays?", "Why?"),
        "answers": coqa_turns("the old dog", "fear"),
        "additional_answers": {"0": other_answers, "1": other_answers, "2": other_answers},
    }


def wikitext_articles(seeds):
    return "".join(
        f" \n = Title {seed} = \n \n {made_up_text(seed, 4).replace('.', ' .')} 1 @,@ 000 \n" for seed in seeds
    )


def wmt_sgml(language):
    segments = f'<seg id="1">{language} one & two.</seg>\n<seg id="2">{language} three.</seg>\n'
    return f'<srcset>\n<doc docid="a">\n{segments}</doc>\n</srcset>\n'


FILES = {
    "lambada/lambada_test.jsonl": lines({"text": made_up_text(seed, 1 + seed % 2).strip(".")} for seed in range(8)),
    "cbt/CBTest.tgz": archive(
        {
            f"CBTest/data/cbtest_{kind}_valid_2000ex.txt": cbt_passage("dog") + cbt_passage("law")
            for kind in ("CN", "NE")
        }
    ),
    "wsc273/WSCollection.xml": "<collection>"
    + winograd_schema("The dog fears the army because", "it", " is small.", ["The dog", "The army"], " A. ")
    + winograd_schema("The dog fears the army because", "it", " is brave.", ["The dog", "The army"], "B")
    + winograd_schema("Ann paid the child.", "Her", "bank was old.", ["Ann", "The child"], "B ")
    + "</collection>",
    "coqa/coqa-dev-v1.0.json": json.dumps({"version": "1.0", "data": [coqa_story(0), coqa_story(1)]}),
    "nq_open/NQ-open.dev.jsonl": lines(
        {"question": f"who pays the {noun}", "answer": [noun, "law"]} for noun in NOUNS[:4]
    ),
    "cnn_dailymail/test.jsonl": lines(
        {"article": made_up_text(seed, 6), "highlights": made_up_text(seed, 2)} for seed in (0, 1)
    ),
    "wmt14/test-full.tgz": archive(
        {
            f"test-full/newstest2014-fren-{side}.{language}.sgm": wmt_sgml(language)
            for side in ("src", "ref")
            for language in ("en", "fr")
        }
    ),
    "wikitext-2/wiki.train.tokens": wikitext_articles([0, 1]),
    "wikitext-2/wiki.test.tokens": wikitext_articles([1, 2, 3]),
    "wikitext-103/wiki.test.tokens": wikitext_articles([1, 2, 3]),
    "wikitext-2-raw/wiki.test.raw": wikitext_articles([1, 2, 3]),
    "ptb/ptb.test.txt": TREEBANK_SENTENCES,
    "enwik8/enwik8": made_up_text(0, 30),
    "text8/text8": made_up_text(1, 30).lower(),
    BILLION_WORD_ARCHIVE: archive(
        {"top/heldout/news.en.heldout-00000-of-00050": TREEBANK_SENTENCES.replace(" N", " .")}
    ),
}


def zero_shot_data(folder, **changes):
    """Write FILES into the folder, with `changes` in place of the files that they name."""
    for name, content in (FILES | changes).items():
        save(folder / name, content)
    return folder
