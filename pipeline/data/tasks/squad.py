"""Read SQuAD 1.1 and 2.0, or any other file in their layout."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from pipeline.common.errors import UserError
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Split, Task
from pipeline.data.io.records import NonBlank, read_json_document
from pipeline.data.tasks.examples import NO_ANSWER, Example


class Answer(BaseModel):
    text: NonBlank
    answer_start: NonNegativeInt


class Question(BaseModel):
    question: NonBlank
    answers: list[Answer]
    is_impossible: bool | None = None


class Paragraph(BaseModel):
    context: NonBlank
    qas: list[Question]


class Article(BaseModel):
    paragraphs: list[Paragraph]


class SquadFile(BaseModel):
    data: list[Article]


def read_squad(path: Path, task: Task, split: Split) -> Iterator[Example]:
    """Yield one example for each question. The questions on one passage share a group."""
    for article in read_json_document(SquadFile, path, "SQuAD's").data:
        for paragraph in article.paragraphs:
            for question in paragraph.qas:
                _check_question(question, paragraph.context, task, path)
                yield Example(
                    first=paragraph.context,
                    label=question.answers[0].answer_start if question.answers else NO_ANSWER,
                    second=question.question,
                    group=digest(paragraph.context),
                    answers=tuple(answer.text for answer in question.answers),
                )


def _check_question(question: Question, passage: str, task: Task, path: Path) -> None:
    """Refuse a question whose answers contradict the task, its own `is_impossible`, or its passage."""
    answers = question.answers
    if not answers and not task.unanswerable:
        problem = "has no answer, which only SQuAD 2.0 allows"
    elif question.is_impossible == bool(answers):
        problem = f"has {len(answers)} answers, but is_impossible is {str(question.is_impossible).lower()}"
    elif answers and not passage.startswith(answers[0].text, answers[0].answer_start):  # No other start is used.
        problem = (
            f"has the answer {answers[0].text!r}, which is not at character {answers[0].answer_start} of its passage"
        )
    else:
        return
    raise UserError(f"{path}: the question {question.question!r} {problem}. Mend or remove it.")
