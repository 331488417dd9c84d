"""The reader of SQuAD 1.1 and 2.0, and of any file in their layout."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.examples import NO_ANSWER, Example
from pipeline.data.records import Words, from_json
from pipeline.data.text import read_text


class Answer(BaseModel):
    text: Words
    answer_start: NonNegativeInt


class Question(BaseModel):
    question: Words
    answers: list[Answer]
    is_impossible: bool | None = None


class Paragraph(BaseModel):
    context: Words
    qas: list[Question]


class Article(BaseModel):
    paragraphs: list[Paragraph]


class Squad(BaseModel):
    data: list[Article]


def read_squad(path: Path, task: Task, split: Split) -> Iterator[Example]:
    articles = from_json(Squad, read_text(path), path, "SQuAD's").data
    for paragraph in (paragraph for article in articles for paragraph in article.paragraphs):
        for item in paragraph.qas:
            if problem := _problem(item, paragraph.context, task):
                raise UserError(f"{path}: the question {item.question!r} {problem}. Mend or remove it.")
            yield Example(
                paragraph.context,
                item.answers[0].answer_start if item.answers else NO_ANSWER,
                item.question,
                group=digest(paragraph.context),
                answers=tuple(answer.text for answer in item.answers),
            )


def _problem(item: Question, passage: str, task: Task) -> str:
    if not item.answers and not task.unanswerable:
        return "has no answer, which only SQuAD 2.0 allows"
    if item.is_impossible == bool(item.answers):
        return f"has {len(item.answers)} answers, but is_impossible is {str(item.is_impossible).lower()}"
    for answer in item.answers[:1]:  # only the first one's place is used
        if not passage.startswith(answer.text, answer.answer_start):
            return f"has the answer {answer.text!r}, which is not at character {answer.answer_start} of its passage"
    return ""
