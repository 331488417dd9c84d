"""Readers for GPT-2's zero-shot tasks. None drops a row silently."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from pydantic import BaseModel, Field

from pipeline.common.errors import UserError, require
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.benchmarks import BENCHMARKS
from pipeline.data.detokenisers import detokenise
from pipeline.data.examples import Example
from pipeline.data.packed import open_bytes
from pipeline.data.records import Words, from_json, read_records
from pipeline.data.text import archive_texts, read_text

BLANK = "XXXXX"
POSSESSIVES = {"my", "his", "her", "our", "their"}
CAPITALISED = re.compile(r"^(An?|The|She|He|It|They|My|His|Her|Their)\b")  # only because they open an answer
SEGMENT = re.compile(r"<seg[^>]*>(.*)</seg>")


def read_benchmark(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Each article or section as it is in the file, since its units are counted before it is de-tokenised."""
    texts = (text for name, text in BENCHMARKS[task.layout.reader]({split.file: path}) if name == split.inside)
    return (Example(text, 0, group=f"{n:06}") for n, text in enumerate(texts))


class Passage(BaseModel):
    text: Words


def read_lambada(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """The word is what follows the last space, as others take it: in seven passages that holds a line's end."""
    for n, passage in enumerate(read_records(Passage, path, "LAMBADA's")):
        context, _, word = passage.text.rstrip().rpartition(" ")
        require(
            context.strip(), f"{path}: passage {n + 1}", "has no word before a space and its last. Mend or remove it."
        )
        yield Example(context, 0, group=f"{n:06}", answers=(word,))


def _members(path: Path, *names: str) -> list[str]:
    texts = archive_texts(path, lambda name: PurePosixPath(name).name in names)
    found = {PurePosixPath(name).name: text for name, text in texts}
    for name in names:
        require(name in found, str(path), f"holds no {name}. Use the published archive.")
    return [found[name] for name in names]


def read_cbt(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Numbered lines: twenty sentences, and one with a blank that is followed by its answer and the candidates."""
    (text,) = _members(path, split.inside)
    sentences: list[str] = []
    for n, line in ((n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()):
        where = f"{path}: {split.inside}, line {n}"
        number, _, rest = line.partition(" ")
        require(number == str(len(sentences) + 1), where, f"should open with the number {len(sentences) + 1}.")
        sentence, *fields = (field.strip() for field in rest.split("\t") if field.strip()) if rest.strip() else [""]
        sentences.append(sentence)
        if fields:
            choices = [choice for choice in fields[-1].split("|") if choice]
            problem = f"should hold a sentence with {BLANK}, the answer, and candidates such as a|b that include it."
            require(BLANK in sentence and len(fields) == 2 and fields[0] in choices, where, problem)
            before, _, after = detokenise(" ".join(sentences), "corenlp").partition(BLANK)
            yield Example(before, choices.index(fields[0]), after, tuple(choices), digest(sentences[:-1]))
            sentences = []
    require(not sentences, f"{path}: {split.inside}", "ends without a question. Use a whole copy.")


def read_wsc(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Each answer is fitted to the pronoun's place. Twins have the same answers, and are one unit."""
    try:
        with open_bytes(path) as file:
            schemas = ElementTree.parse(file).findall("schema")[: split.rows]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not XML ({error}). Use a whole copy.") from None
    for n, schema in enumerate(schemas, 1):
        names = ("text/txt1", "text/pron", "text/txt2", "correctAnswer")
        before, pronoun, after, right = (" ".join(schema.findtext(name, "").split()) for name in names)
        answers = [" ".join((answer.text or "").split()) for answer in schema.findall("answers/answer")]
        whole = before and pronoun and after and len(answers) == 2 and all(answers) and right.strip(".") in ("A", "B")
        require(whole, f"{path}: schema {n}", "needs txt1, pron, txt2, two answers, and A or B as its correctAnswer.")
        choices = [answer + "'s" * (pronoun.lower() in POSSESSIVES) for answer in answers]
        if not before.endswith("."):
            choices = [CAPITALISED.sub(lambda word: word[0].lower(), choice) for choice in choices]
        after = after if after[0] in ".,;:!?" else f" {after}"
        group = digest(sorted(answer.lower() for answer in answers))
        yield Example(f"{before} ", "AB".index(right[0]), after, tuple(choices), group)


class Turn(BaseModel):
    input_text: str


class Story(BaseModel):
    story: Words
    questions: list[Turn]
    answers: list[Turn]
    additional_answers: dict[str, list[Turn]] = {}


class Coqa(BaseModel):
    data: list[Story]


def read_coqa(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """An example for each turn. `second` is the dialogue so far, with the right answers, up to the new question."""
    for n, story in enumerate(from_json(Coqa, read_text(path), path, "CoQA's").data, 1):
        columns, dialogue = [story.questions, story.answers, *story.additional_answers.values()], ""
        require(len(set(map(len, columns))) == 1, f"{path}: story {n}", "needs as many answers as it has questions.")
        for turn in zip(*columns, strict=True):
            question, *answers = (" ".join(each.input_text.split()) for each in turn)
            dialogue += f"\nQ: {question}\nA:"
            yield Example(story.story, 0, dialogue, group=f"{n:06}", answers=tuple(answers))
            dialogue += f" {answers[0]}"


class Question(BaseModel):
    question: Words
    answer: list[Words] = Field(min_length=1)


def read_nq(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for n, item in enumerate(read_records(Question, path, "NQ-open's")):
        yield Example(item.question.strip(), 0, group=f"{n:06}", answers=tuple(item.answer))


class Article(BaseModel):
    article: Words
    highlights: Words


def read_cnn(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for item in read_records(Article, path, "CNN/Daily Mail's"):
        yield Example(item.article.strip(), 0, group=digest(item.article), answers=(item.highlights,))


class Pair(BaseModel):
    en: Words
    fr: Words


class Translated(BaseModel):
    translation: Pair


def read_wmt(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """newstest2014, from the organisers' archive or as JSON Lines with the hub's field names."""
    source, target = task.languages
    if ".tgz" in path.suffixes:
        names = (f"newstest2014-fren-src.{source}.sgm", f"newstest2014-fren-ref.{target}.sgm")
        sides = [SEGMENT.findall(text) for text in _members(path, *names)]
        require(len(sides[0]) == len(sides[1]), str(path), "has unequal numbers of sentences. Use a whole copy.")
    else:
        pairs = [item.translation for item in read_records(Translated, path, "WMT's")]
        sides = [[getattr(pair, language) for pair in pairs] for language in task.languages]
    for n, (first, answer) in enumerate(zip(*sides, strict=True)):
        yield Example(first.strip(), 0, group=f"{n:06}", answers=(answer.strip(),))


PROMPTED_READERS: dict[str, Callable[[Path, Task, Split], Iterator[Example]]] = {
    "benchmark": read_benchmark,
    "lambada": read_lambada,
    "cbt": read_cbt,
    "wsc": read_wsc,
    "coqa": read_coqa,
    "nq": read_nq,
    "cnn": read_cnn,
    "wmt": read_wmt,
}
