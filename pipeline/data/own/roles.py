"""Which of a table's columns holds what."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.common.errors import UserError, nearest, require
from pipeline.config.settings import Columns
from pipeline.data.own.tables import key_of

TEXTS = ["text", "sentence", "review", "content", "document", "comment", "tweet", "body", "message", "텍스트", "문장"]
PAIRS = [("premise", "hypothesis"), ("texta", "textb"), ("sentencea", "sentenceb"), ("first", "second")]
PAIRS += [("text", "textpair"), ("text", "text2"), ("sentence", "sentence2")]
PAIRS += [(f"{name}1", f"{name}2") for name in ("sentence", "text", "question", "sent", "문장")]
PASSAGES, QUESTIONS = ["context", "passage", "article", "paragraph", "story", "premise"], ["question", "query", "질문"]
CHOICES = ["choices", "options", "endings"]
CHOICE = re.compile(r"(choice|option|ending|answer|sol|)([a-h]|(?<=.)\d\d?)")
SCORES = ["score", "similarity", "rating", "stars", "점수"]
# The first group that has a column wins.
LABELS = [
    ["label", "labels", "goldlabel", "레이블", "라벨"],
    ["answer", "answers", "answertext", "answerkey", "correct", "정답"],
    ["class", "target", "sentiment", "category", "isduplicate", *SCORES],
]
STARTS = ["answerstart", "start"]
COMMON = {*TEXTS, *PASSAGES, *QUESTIONS, *CHOICES, *(name for names in (*PAIRS, *LABELS) for name in names)}


@dataclass(frozen=True)
class Roles:
    text: list[str]
    second: str
    choices: list[str]
    label: str
    start: str
    group: str

    @property
    def columns(self) -> list[str]:
        return [name for name in (*self.text, self.second, *self.choices, self.label, self.start, self.group) if name]


def _stated(columns: Columns) -> dict[str, list[str]]:
    lists = {role: [names] if isinstance(names, str) else names for role, names in columns}
    return {role: [key_of(name) for name in names if name] for role, names in lists.items()}


def wanted_in(columns: Columns, cells: Sequence[Any]) -> int:
    """How much a row looks like the header. The user's names count for more than common ones."""
    keys = {key_of(cell) for cell in cells if cell is not None and len(str(cell)) < 200}
    return len(keys & COMMON) + 10 * len(keys & {name for names in _stated(columns).values() for name in names})


def _only(found: list[Any], role: str, name: str) -> Any:
    require(len(found) <= 1, name, f"has several columns that could be its {role}: {found}. Name one in `{role}`.")
    return found[0] if found else ""


def text_column(keys: Collection[str], stated: str, name: str) -> str:
    """Of a corpus."""
    if stated:
        require(key_of(stated) in keys, name, f"has no column '{stated}'. {nearest(key_of(stated), keys)}")
        return key_of(stated)
    found = ["text"] if "text" in keys else [key for key in keys if key in TEXTS + PASSAGES]
    advice = "Name it in `column`; or if this file is no part of the corpus, narrow `files` with a glob."
    require(found, name, f"has no column that is known to hold text ({', '.join(keys)}). {advice}")
    return str(_only(found, "column", name))


def find_roles(keys: Collection[str], columns: Columns, kind: str, name: str) -> Roles:
    """What `columns` leaves open is found by its common name, if only one column has such a name."""
    roles = _stated(columns)
    for role, names in roles.items():
        for key in (key for key in names if key not in keys):
            raise UserError(f"{name} has no column '{key}', which `columns.{role}` names. {nearest(key, keys)}")
    stated = [key for names in roles.values() for key in names]
    require(len(set(stated)) == len(stated), f"{name}:", "`columns` gives one column two parts. Give it one.")

    def fill(role: str, *groups: list[str]) -> None:
        taken = {key for names in roles.values() for key in names}
        for group in groups if not roles[role] else []:
            if found := _only([key for key in keys if key in group and key not in taken], f"columns.{role}", name):
                roles[role] = [found]
                return

    fill("label", *[SCORES] * (kind == "regression" and "label" not in keys), *LABELS)
    if kind in ("", "choice"):
        fill("choices", CHOICES)
        lettered = [match for key in keys if key not in stated and (match := CHOICE.fullmatch(key))]
        if not kind and not set(QUESTIONS) & set(keys):  # columns such as a and b may be anything
            lettered = [match for match in lettered if match[1] not in ("", "answer")]
        if not roles["choices"] and len(lettered) > 1:
            _only(list({match[1] for match in lettered}), "columns.choices", name)
            roles["choices"] = [match[0] for match in sorted(lettered, key=lambda match: match[2].zfill(2))]
    pairs = [pair for pair in PAIRS if set(pair) <= set(keys) and roles["text"] in ([], [pair[0]])]
    if pairs and not roles["second"] and not (roles["text"] and kind == "classification"):
        first, second = _only(pairs, "columns.text", name)
        roles |= {"text": [first], "second": [second]}
    fill("text", PASSAGES if set(QUESTIONS) & set(keys) else [], ["text"], TEXTS + PASSAGES, QUESTIONS)
    if not (columns.text and kind == "classification"):
        fill("second", QUESTIONS)
    fill("start", STARTS if kind in ("", "extraction") and roles["label"] and "answer" in roles["label"][0] else [])
    for role in (
        "text",
        "label",
        *{"choice": ["choices"], "pairs": ["second"], "extraction": ["second"]}.get(kind, []),
    ):
        if not roles[role]:
            raise UserError(
                f"{name} has no column that is known to hold the {role} (it has: {', '.join(keys)[:300]}). Name it in "
                f"`columns.{role}`, or if the file has no header, list its columns in `header`."
            )
    one = {role: "".join(roles[role]) for role in ("second", "label", "start", "group")}
    return Roles(text=roles["text"], choices=roles["choices"], **one)
