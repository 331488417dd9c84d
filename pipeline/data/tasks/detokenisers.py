"""Undo a benchmark's tokenisation, so that its text looks like what a model has read (GPT-2, section 3.1).

The paper's own rules are not published. `wikitext` follows the practice of lm-evaluation-harness.
"""

import re

# Each rule is a regular expression and its replacement. The rules of a set are applied in order.
BRACKETS_AND_QUOTES = [(r"\(", r"\)"), (r"\[", r"\]"), (r"\{", r"\}"), ('"', '"'), ("'", "'")]
JOIN_CLITICS = (r" (n't|'(?:s|re|ve|ll|m|d))\b", r"\1")
JOIN_PUNCTUATION = (r" ([.,;:!?%)\]]+)(?=\s|$)", r"\1")
JOIN_OPENING_MARKS = (r"(?<!\S)([($#\[]) ", r"\1")
STRIP_LINES = (r" ?\n ?", "\n")
RULES: dict[str, list[tuple[str, str]]] = {
    "": [],
    "wikitext": [
        (r"(?<=s) '", "'"),
        (r" @([-,.])@ ", r"\1"),
        (r" ([:;.!?,])(?= )", r"\1"),
        *((rf"({left})\s*([^{right}]*?)\s*({right})", r"\1\2\3") for left, right in BRACKETS_AND_QUOTES),
        (r"(?<==) (?==)", ""),
        (" \N{DEGREE SIGN} ", "\N{DEGREE SIGN}"),
        STRIP_LINES,
        (" 's", "'s"),
    ],
    # The Penn Treebank has N in place of every number.
    "treebank": [(r"(?<!\S)N(?!\S)", "1"), JOIN_CLITICS, (r"(?<=s) '(?=\s)", "'"), JOIN_OPENING_MARKS, STRIP_LINES],
    "moses": [
        JOIN_CLITICS,
        (r"(?<=n) 't\b", "'t"),
        JOIN_PUNCTUATION,
        JOIN_OPENING_MARKS,
        (r'" ([^"\n]*?) "', r'"\1"'),
        STRIP_LINES,
    ],
    "corenlp": [
        *((f"-{name}-", bracket) for name, bracket in (("LRB", "("), ("RRB", ")"), ("LSB", "["), ("RSB", "]"))),
        JOIN_CLITICS,
        JOIN_PUNCTUATION,
        JOIN_OPENING_MARKS,
        (r"`` ?| ?''", '"'),
        (r"` ?| '(?=\s|$)", "'"),
    ],
}


def detokenise(text: str, rules: str) -> str:
    """Apply the set of rules with this name. The empty name leaves the text as it is."""
    for pattern, replacement in RULES[rules]:
        text = re.sub(pattern, replacement, text)
    return text
