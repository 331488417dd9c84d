"""Find which column of a user's table holds the text, the label, the choices and so on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pipeline.common.errors import UserError, nearest, require
from pipeline.config.settings import Columns
from pipeline.data.user.records import Record, all_paths, column_key, find_column, parse_structure

# The common names of columns, in the form that `column_key` gives them.
TEXT_NAMES = [
    *("text", "sentence", "review", "content", "document", "comment", "tweet", "body", "message"),
    *("텍스트", "문장"),
]
PAIR_NAMES = [
    ("premise", "hypothesis"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("first", "second"),
    ("text", "textpair"),
    ("text", "text2"),
    ("sentence", "sentence2"),
    *((f"{name}1", f"{name}2") for name in ("sentence", "text", "question", "sent", "문장")),
]
PASSAGE_NAMES = ["context", "passage", "article", "paragraph", "story", "premise"]
QUESTION_NAMES = ["question", "query", "질문"]
CHOICE_LIST_NAMES = ["choices", "options", "endings"]
SCORE_NAMES = ["score", "similarity", "rating", "stars", "점수"]
LABEL_NAMES = ["label", "labels", "goldlabel", "레이블", "라벨"]
ANSWER_NAMES = ["answer", "answers", "answertext", "answerkey", "correct", "정답"]
TARGET_NAMES = ["class", "target", "sentiment", "category", "isduplicate", *SCORE_NAMES]
LABEL_NAME_GROUPS = [LABEL_NAMES, ANSWER_NAMES, TARGET_NAMES]  # The first group that matches a column wins.
START_NAMES = ["answerstart", "start"]
COMMON_NAMES = set().union(
    TEXT_NAMES, PASSAGE_NAMES, QUESTION_NAMES, CHOICE_LIST_NAMES, *PAIR_NAMES, *LABEL_NAME_GROUPS
)
# A column that holds one choice, such as `option1`, `answerb` or just `c`.
CHOICE_COLUMN = re.compile(r"(?P<prefix>choice|option|ending|answer|sol|)(?P<index>[a-h]|(?<=.)\d\d?)")

STATED_NAME_WEIGHT = 10  # In a header, a name from the settings counts as much as this many common names.
EXTRA_ROLES_BY_KIND = {"choice": ["choices"], "pairs": ["second"], "extraction": ["second"]}
Candidate = TypeVar("Candidate")


@dataclass(frozen=True)
class Roles:
    """The key or dotted path of the column in each role. A role that no column has is empty."""

    text: list[str]  # Several columns are joined into one text.
    second: str
    choices: list[str]
    label: str
    start: str
    group: str

    @property
    def columns(self) -> list[str]:
        return [path for path in (*self.text, self.second, *self.choices, self.label, self.start, self.group) if path]


def score_header(columns: Columns, cells: Sequence[Any]) -> int:
    """Score how much a row looks like the header, by the common and the stated column names in it."""
    keys = {column_key(cell) for cell in cells if cell is not None and len(str(cell)) < 200}
    stated_keys = set()
    for names in _stated_names(columns).values():
        for name in names:
            stated_keys.add(column_key(name))
            stated_keys.add(column_key(name.partition(".")[0]))
    return len(keys & COMMON_NAMES) + STATED_NAME_WEIGHT * len(keys & stated_keys)


def find_text_column(record: Record, stated_column: str) -> str:
    """Return the column of a corpus's table that holds the text."""
    if stated_column:
        return _find_stated_column([record], stated_column, "column", record.where)
    if "text" in record.cells:
        return "text"
    candidates = [key for key in record.cells if key in TEXT_NAMES + PASSAGE_NAMES]
    if not candidates:
        raise UserError(
            f"{record.where} has no column that is known to hold text ({', '.join(all_paths([record]))}). "
            "Name it in `column`; or if this file is no part of the corpus, narrow `files` with a glob."
        )
    return _only_candidate(candidates, "column", record.where)


def find_roles(records: Sequence[Record], columns: Columns, kind: str, file_name: str) -> Roles:
    """Assign a task's columns to their roles. `kind` is the stated kind of task, and may be empty.

    A role that `columns` leaves open goes to the column with a common name for it, if there is exactly one.
    """
    path_by_key = _paths_by_key(records)
    key_by_path = {path: key for key, path in path_by_key.items()}
    keys_by_role: dict[str, list[str]] = {}
    for role, names in _stated_names(columns).items():
        paths = [_find_stated_column(records, name, f"columns.{role}", file_name) for name in names]
        keys_by_role[role] = [key_by_path.get(path, path) for path in paths]
    _fill_open_roles(keys_by_role, list(path_by_key), kind, bool(columns.text), file_name)

    for role in ["text", "label", *EXTRA_ROLES_BY_KIND.get(kind, [])]:
        if not keys_by_role[role]:
            raise UserError(
                f"{file_name} has no column that is known to hold the {role} (it has: "
                f"{', '.join(all_paths(records))[:300]}). Name it in `columns.{role}`, or if the file has no header, "
                "list its columns in `header`."
            )
    paths_by_role = {role: [path_by_key.get(key, key) for key in keys] for role, keys in keys_by_role.items()}

    def single_path(role: str) -> str:
        return paths_by_role[role][0] if paths_by_role[role] else ""

    return Roles(
        text=paths_by_role["text"],
        second=single_path("second"),
        choices=paths_by_role["choices"],
        label=single_path("label"),
        start=single_path("start"),
        group=single_path("group"),
    )


def _fill_open_roles(
    roles: dict[str, list[str]], keys: list[str], kind: str, text_is_stated: bool, file_name: str
) -> None:
    """Give each role that has no column yet one of `keys`, by its common name. This changes `roles` in place."""
    stated_keys = [key for role_keys in roles.values() for key in role_keys]
    if len(set(stated_keys)) < len(stated_keys):
        raise UserError(f"{file_name}: `columns` gives one column two parts. Give it one.")
    has_question = any(key in QUESTION_NAMES for key in keys)

    def fill(role: str, *name_groups: list[str]) -> None:
        """Give an open role the free column from the first group of names that matches any."""
        if roles[role]:
            return
        taken = {key for role_keys in roles.values() for key in role_keys}
        for names in name_groups:
            candidates = [key for key in keys if key in names and key not in taken]
            if candidates:
                roles[role] = [_only_candidate(candidates, f"columns.{role}", file_name)]
                return

    if kind == "regression" and "label" not in keys:
        fill("label", SCORE_NAMES)
    fill("label", *LABEL_NAME_GROUPS)

    if kind in ("", "choice"):
        fill("choices", CHOICE_LIST_NAMES)
        if not roles["choices"]:
            free_keys = [key for key in keys if key not in stated_keys]
            roles["choices"] = _choice_columns(free_keys, kind == "choice" or has_question, file_name)

    pairs = [pair for pair in PAIR_NAMES if set(pair) <= set(keys) and roles["text"] in ([], [pair[0]])]
    is_single_text_task = kind == "classification" and text_is_stated
    if pairs and not roles["second"] and not (kind == "classification" and roles["text"]):
        first, second = _only_candidate(pairs, "columns.text", file_name)
        roles["text"] = [first]
        roles["second"] = [second]

    if has_question:
        fill("text", PASSAGE_NAMES)
    fill("text", ["text"], TEXT_NAMES + PASSAGE_NAMES, QUESTION_NAMES)
    if not is_single_text_task:
        fill("second", QUESTION_NAMES)
    if kind in ("", "extraction") and roles["label"] and "answer" in roles["label"][0]:
        fill("start", START_NAMES)


def _choice_columns(keys: list[str], expect_choices: bool, file_name: str) -> list[str]:
    """Return the columns that hold one choice each, in order. There must be at least two, or none is returned."""
    matches = [match for match in map(CHOICE_COLUMN.fullmatch, keys) if match]
    if not expect_choices:  # Columns such as `a` and `answer1` may then hold anything.
        matches = [match for match in matches if match["prefix"] not in ("", "answer")]
    if len(matches) < 2:
        return []
    _only_candidate(sorted({match["prefix"] for match in matches}), "columns.choices", file_name)
    return [match[0] for match in sorted(matches, key=lambda match: match["index"].zfill(2))]


def _stated_names(columns: Columns) -> dict[str, list[str]]:
    """Return the column names that the settings give for each role."""
    names_by_role = {}
    for role, stated in columns:
        names = [stated] if isinstance(stated, str) else stated
        names_by_role[role] = [name for name in names if name]
    return names_by_role


def _only_candidate(candidates: list[Candidate], setting: str, file_name: str) -> Candidate:
    """Return the one candidate. If there are several, ask the user to choose with `setting`."""
    require(
        len(candidates) == 1,
        file_name,
        f"has several columns that could be its {setting}: {candidates}. Name one in `{setting}`.",
    )
    return candidates[0]


def _find_stated_column(records: Sequence[Record], column: str, setting: str, file_name: str) -> str:
    path = find_column(records, column)
    if path is None:
        raise UserError(
            f"{file_name} has no column '{column}', which `{setting}` names. {nearest(column, all_paths(records))}"
        )
    return path


def _paths_by_key(records: Sequence[Record]) -> dict[str, str]:
    """Return each column's path, under the key by which it is recognised.

    Usually the two are equal. But ARC keeps its `stem` and `choices` inside `question`, and KLUE keeps its `label`
    inside `labels`. For such an object, the path leads to the inner value.
    """
    paths = {key: key for record in records for key in record.cells}
    for column in [key for key in paths if key in QUESTION_NAMES + LABEL_NAMES]:
        if not all(isinstance(parse_structure(record.cells.get(column)), dict) for record in records):
            continue
        for key in map(column_key, parse_structure(records[0].cells[column])):
            if column in QUESTION_NAMES and key in ("stem", "text"):
                paths[column] = f"{column}.{key}"
            elif column in QUESTION_NAMES and key in CHOICE_LIST_NAMES:
                paths.setdefault(key, f"{column}.{key}")
            elif column in LABEL_NAMES and key == "label":
                paths[column] = f"{column}.{key}"
    return paths
