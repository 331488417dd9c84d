"""Readers for the published files of the tasks that need no fine-tuning. None of them drops a row silently."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from pydantic import BaseModel, Field

from pipeline.common.errors import UserError, require
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.corpora.benchmarks import BENCHMARK_READERS
from pipeline.data.io.archives import open_bytes
from pipeline.data.io.records import NonBlank, read_json_document, read_records
from pipeline.data.tasks.detokenisers import detokenise
from pipeline.data.tasks.examples import Example
from pipeline.data.text import archive_texts, read_text

CBT_BLANK = "XXXXX"
POSSESSIVE_PRONOUNS = {"my", "his", "her", "our", "their"}
# These words have a capital only because they open a Winograd answer, unlike a name.
CAPITALISED_FUNCTION_WORD = re.compile(r"^(An?|The|She|He|It|They|My|His|Her|Their)\b")
SGML_SEGMENT = re.compile(r"<seg[^>]*>(.*)</seg>")


def _numbered_group(index: int) -> str:
    """Name a group by its position, with leading zeros so that the names sort in the file's order."""
    return f"{index:06}"


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _read_members(path: Path, *names: str) -> list[str]:
    """Return the texts of the archive members with these file names, in whichever folder they lie."""
    members = archive_texts(path, lambda name: PurePosixPath(name).name in names)
    text_by_name = {PurePosixPath(name).name: text for name, text in members}
    for name in names:
        require(name in text_by_name, str(path), f"holds no {name}. Use the published archive.")
    return [text_by_name[name] for name in names]


def read_benchmark(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read a language-modelling benchmark, with one example for each article or section.

    The text stays as it is in the file, because its words and bytes are counted before it is de-tokenised.
    """
    read = BENCHMARK_READERS[task.layout.reader]
    texts = (text for split_name, text in read({split.file: path}) if split_name == split.inside)
    for index, text in enumerate(texts):
        yield Example(text, 0, group=_numbered_group(index))


class LambadaPassage(BaseModel):
    text: NonBlank


def read_lambada(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read LAMBADA. As in other implementations, the target is all that follows the last space.

    In seven passages, that target contains a line break.
    """
    for index, passage in enumerate(read_records(LambadaPassage, path, "LAMBADA's")):
        context, _, target = passage.text.rstrip().rpartition(" ")
        if not context.strip():
            raise UserError(f"{path}: passage {index + 1} has no word before a space and its last. Mend or remove it.")
        yield Example(context, 0, group=_numbered_group(index), answers=(target,))


def read_cbt(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read the Children's Book Test.

    An example has twenty numbered sentences of context. The next line has a sentence with a blank, the answer and the
    candidates, separated by tabs.
    """
    (text,) = _read_members(path, split.inside)
    context: list[str] = []
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        where = f"{path}: {split.inside}, line {line_number}"
        sentence_number, _, content = line.partition(" ")
        expected_number = len(context) + 1
        require(sentence_number == str(expected_number), where, f"should open with the number {expected_number}.")
        fields = [field.strip() for field in content.split("\t") if field.strip()]
        if len(fields) > 1:
            yield _cbt_example(context, fields, where)
            context = []
        else:
            context.append(fields[0] if fields else "")
    require(not context, f"{path}: {split.inside}", "ends without a question. Use a whole copy.")


def _cbt_example(context: list[str], fields: list[str], where: str) -> Example:
    question, answer = fields[:2]
    candidates = [candidate for candidate in fields[-1].split("|") if candidate]
    if len(fields) != 3 or CBT_BLANK not in question or answer not in candidates:
        raise UserError(
            f"{where} should hold a sentence with {CBT_BLANK}, the answer, and candidates such as a|b that include it."
        )
    before, _, after = detokenise(" ".join([*context, question]), "corenlp").partition(CBT_BLANK)
    return Example(before, candidates.index(answer), after, tuple(candidates), group=digest(context))


def read_wsc(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read the Winograd Schema Challenge. The two variants of a schema have the same answers, and share a group."""
    try:
        with open_bytes(path) as file:
            schemas = ElementTree.parse(file).findall("schema")[: split.rows]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not XML ({error}). Use a whole copy.") from None
    for number, schema in enumerate(schemas, 1):
        before = _single_spaced(schema.findtext("text/txt1", ""))
        pronoun = _single_spaced(schema.findtext("text/pron", ""))
        after = _single_spaced(schema.findtext("text/txt2", ""))
        correct = _single_spaced(schema.findtext("correctAnswer", ""))
        answers = [_single_spaced(answer.text or "") for answer in schema.findall("answers/answer")]
        if not all([before, pronoun, after, *answers]) or len(answers) != 2 or correct.strip(".") not in ("A", "B"):
            raise UserError(
                f"{path}: schema {number} needs txt1, pron, txt2, two answers, and A or B as its correctAnswer."
            )
        choices = tuple(_in_place_of_pronoun(answer, pronoun, before) for answer in answers)
        if after[0] not in ".,;:!?":
            after = f" {after}"
        group = digest(sorted(answer.lower() for answer in answers))
        yield Example(f"{before} ", "AB".index(correct[0]), after, choices, group)


def _in_place_of_pronoun(answer: str, pronoun: str, text_before: str) -> str:
    """Adapt an answer to the pronoun's place. In the middle of a sentence, "The dog" for "his" is "the dog's"."""
    if pronoun.lower() in POSSESSIVE_PRONOUNS:
        answer += "'s"
    if not text_before.endswith("."):
        answer = CAPITALISED_FUNCTION_WORD.sub(lambda match: match[0].lower(), answer)
    return answer


class CoqaUtterance(BaseModel):
    input_text: str


class CoqaStory(BaseModel):
    story: NonBlank
    questions: list[CoqaUtterance]
    answers: list[CoqaUtterance]
    additional_answers: dict[str, list[CoqaUtterance]] = {}


class CoqaFile(BaseModel):
    data: list[CoqaStory]


def read_coqa(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read CoQA, with one example for each turn.

    An example's `second` is the dialogue so far, with the gold answers, and it ends with the new question.
    """
    for number, story in enumerate(read_json_document(CoqaFile, path, "CoQA's").data, 1):
        answer_lists = [story.answers, *story.additional_answers.values()]
        if any(len(answers) != len(story.questions) for answers in answer_lists):
            raise UserError(f"{path}: story {number} needs as many answers as it has questions.")
        dialogue = ""
        for turn in zip(story.questions, *answer_lists, strict=True):
            question, *answers = (_single_spaced(utterance.input_text) for utterance in turn)
            dialogue += f"\nQ: {question}\nA:"
            yield Example(story.story, 0, dialogue, group=_numbered_group(number), answers=tuple(answers))
            dialogue += f" {answers[0]}"


class NaturalQuestion(BaseModel):
    question: NonBlank
    answer: list[NonBlank] = Field(min_length=1)


def read_natural_questions(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for index, record in enumerate(read_records(NaturalQuestion, path, "NQ-open's")):
        yield Example(record.question.strip(), 0, group=_numbered_group(index), answers=tuple(record.answer))


class NewsArticle(BaseModel):
    article: NonBlank
    highlights: NonBlank


def read_cnn_dailymail(path: Path, task: Task, split: Split) -> Iterator[Example]:
    for record in read_records(NewsArticle, path, "CNN/Daily Mail's"):
        yield Example(record.article.strip(), 0, group=digest(record.article), answers=(record.highlights,))


class SentencePair(BaseModel):
    en: NonBlank
    fr: NonBlank


class WmtRecord(BaseModel):
    translation: SentencePair


def read_wmt(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read newstest2014, from the organisers' archive or from records with the hub's field names."""
    source_language, target_language = task.languages
    if ".tgz" in path.suffixes:
        source_sgml, target_sgml = _read_members(
            path, f"newstest2014-fren-src.{source_language}.sgm", f"newstest2014-fren-ref.{target_language}.sgm"
        )
        sources = SGML_SEGMENT.findall(source_sgml)
        targets = SGML_SEGMENT.findall(target_sgml)
        require(len(sources) == len(targets), str(path), "has unequal numbers of sentences. Use a whole copy.")
    else:
        pairs = [record.translation for record in read_records(WmtRecord, path, "WMT's")]
        sources = [getattr(pair, source_language) for pair in pairs]
        targets = [getattr(pair, target_language) for pair in pairs]
    for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
        yield Example(source.strip(), 0, group=_numbered_group(index), answers=(target.strip(),))


def read_minimal_pairs(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Read one of Zorro's paradigms. Each ungrammatical sentence is followed by its grammatical twin.

    The sentences are given a capital and lose the space before their last mark, as in running text.
    """
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    require(len(lines) % 2 == 0, str(path), "has a sentence without its twin. Use a whole copy.")
    sentences = [re.sub(r" (?=[.?]$)", "", line[0].upper() + line[1:]) for line in lines]
    for pair in zip(sentences[::2], sentences[1::2], strict=True):
        yield Example(" ", 1, "", pair, group=digest(pair)[:10])


PROMPTED_READERS: dict[str, Callable[[Path, Task, Split], Iterator[Example]]] = {
    "benchmark": read_benchmark,
    "lambada": read_lambada,
    "cbt": read_cbt,
    "wsc": read_wsc,
    "minimal-pairs": read_minimal_pairs,
    "coqa": read_coqa,
    "nq": read_natural_questions,
    "cnn": read_cnn_dailymail,
    "wmt": read_wmt,
}
