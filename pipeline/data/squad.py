"""The reader of SQuAD 1.1 and 2.0, and of any file in their layout."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, NonNegativeInt, StringConstraints, ValidationError

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.examples import NO_ANSWER, Example
from pipeline.data.text import read_text

Words = Annotated[str, StringConstraints(pattern=r"\S")]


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
    try:
        articles = Squad.model_validate(json.loads(read_text(path))).data
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}). Use a whole copy.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        problem = "it is blank" if first["type"] == "string_pattern_mismatch" else first["msg"]
        raise UserError(f"{path}, at {place}: this is not SQuAD's layout ({problem}). Mend or remove it.") from None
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
