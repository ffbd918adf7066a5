"""The chain questions of 2WikiMultihopQA (Ho et al. 2020), rewritten as WikiHop records.

They come with no candidates. As in WikiHop, a false candidate is an answer to another question of the same
relation that the documents happen to mention. The paragraphs' titles are candidates too, so that the
entity in the middle of the chain has nodes.
"""

import json
import re
from collections import defaultdict
from typing import Any

from .sources import locate
from .wikihop import MAX_CANDIDATES, Record
from .words import read_text

_VALIDATION = 40
_PARAGRAPHS = 10
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DATE = re.compile(rf"\b(?:\d\d? {_MONTH} |{_MONTH} (?:\d\d?, )?)?\d{{4}}\b")
_DISAMBIGUATION = re.compile(r"\s*\(.*")


def read_twowiki() -> dict[str, list[Record]]:
    """Questions of the training file train and validate, and those of the development files test."""
    training, lines, bare, corpus = map(read_text, locate("2wikimultihopqa"))
    training_questions, bare_questions = json.loads(training), json.loads(bare)
    test_questions = [json.loads(line) for line in lines.split("\n") if line]
    answers = defaultdict(set)
    for question in training_questions + bare_questions + test_questions:
        for _, relation, answer in question["evidences"]:
            answers[relation].add(answer)

    paragraphs = json.loads(corpus)
    places = {paragraph["title"]: place for place, paragraph in enumerate(paragraphs)}
    by_id = {q["_id"]: _with_context(q, paragraphs, places) for q in bare_questions}
    by_id |= {question["_id"]: question for question in test_questions if question.get("context")}
    train, test = (
        [_record(question, answers) for question in questions if _is_chain(question)]
        for questions in (training_questions, by_id.values())
    )
    return {"train": train[:-_VALIDATION], "val": train[-_VALIDATION:], "test": test}


def _is_chain(question: dict[str, Any]) -> bool:
    """The other types compare two things, and have no one subject."""
    return question["type"] in ("compositional", "inference") and bool(question.get("context"))


def _with_context(question: dict[str, Any], corpus: list[dict[str, str]], places: dict[str, int]) -> Any:
    """The corpus keeps a question's paragraphs together, so the gold ones' neighbours are its distractors."""
    if not all(title in places for title, _ in question["supporting_facts"]):
        return question
    gold = [places[title] for title, _ in question["supporting_facts"]]
    near = range(max(gold[0] - _PARAGRAPHS, 0), min(gold[0] + _PARAGRAPHS, len(corpus)))
    chosen = [*dict.fromkeys([*gold, *sorted(near, key=lambda place: abs(place - gold[0]))])][:_PARAGRAPHS]
    return question | {"context": [(corpus[i]["title"], [corpus[i]["text"]]) for i in sorted(chosen)]}


def _record(question: dict[str, Any], answers: dict[str, set[str]]) -> Record:
    titles = [_DISAMBIGUATION.sub("", title) or title for title, _ in question["context"]]
    supports = [
        f"{title}: {' '.join(sentences)}"
        for title, (_, sentences) in zip(titles, question["context"], strict=True)
    ]
    text, relations = " ".join(supports), [relation for _, relation, _ in question["evidences"]]
    if relations[-1].startswith("date"):
        rivals = set(_DATE.findall(text))
    else:
        rivals = {answer for answer in answers[relations[-1]] if answer and answer in text}
    subject = _DISAMBIGUATION.sub("", question["supporting_facts"][0][0])
    names = dict.fromkeys(
        [question["answer"], *(title for title in titles if title != subject), *sorted(rivals)]
    )
    return Record(
        id=question["_id"],
        query=f"{' '.join(relations).replace(' ', '_')} {subject}",
        supports=supports,
        candidates=sorted([*names][:MAX_CANDIDATES]),
        answer=question["answer"],
    )
