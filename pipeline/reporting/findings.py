"""The sentences with which a report opens."""

from pipeline.evaluation.results import Results
from pipeline.reporting.claims import WITHOUT_VERDICT, ClaimResult, judged_on, statement
from pipeline.reporting.scales import AcrossScales
from pipeline.reporting.sizes import uneven_in_words
from pipeline.reporting.verdict_text import NO_BASELINES_NOTE, our_gap, seeds_in_words, verdict_sentence

NO_CLAIM = "This study declares no claim, so it gives no verdict. `lm-ablate compare` judges any two of its rows."


def findings(results: Results, verdicts: list[ClaimResult], scaled: list[AcrossScales]) -> list[str]:
    """Return a few sentences on each claim: its verdict, its gap, its trend, and whatever qualifies it.

    The claims that have not been run come last.
    """
    trends = {across.claim: across.in_words() for across in scaled}
    paragraphs = []
    for verdict in sorted(verdicts, key=lambda verdict: verdict.verdict == "not run"):
        sentences = [_where(results, verdict, verdicts), verdict_sentence(verdict)]
        if verdict.control:
            sentences.append(f"This is a control, whose verdict should be {verdict.control}.")
        if verdict.verdict not in WITHOUT_VERDICT:
            sentences.append(
                f"The gap in {judged_on(verdict)}{',' if verdict.minus else ''} is {our_gap(verdict, most_digits=3)}."
            )
            claim = results.plan.claims[verdict.claim]
            sentences += dict.fromkeys(uneven_in_words(results, gap.better, gap.worse) for gap in claim.gaps)
            if claim.remark:
                sentences.append(f"Note that {claim.remark}.")
            if verdict.lacks_baselines:
                sentences.append(NO_BASELINES_NOTE)
            if seeds_in_words(verdict):
                sentences.append(f"A verdict {seeds_in_words(verdict)}.")
            if verdict.stand_in:
                sentences.append("The data differs from the published set.")
        sentences.append(trends.get(verdict.claim, ""))
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs or [NO_CLAIM]


def _where(results: Results, verdict: ClaimResult, verdicts: list[ClaimResult]) -> str:
    """Return the words that lead a finding: its scale, and its column if another claim says the same thing."""
    is_repeated = sum(statement(other) == statement(verdict) for other in verdicts) > 1
    if results.scale and is_repeated:
        return f"At the scale {results.scale}, on {verdict.column}:"
    if results.scale:
        return f"At the scale {results.scale}:"
    return f"On {verdict.column}:" if is_repeated else ""
