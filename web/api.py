"""The JSON API. It shares the page's cases, cache and queue."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import orjson
from flask import Flask, Response, request
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import NotFound

from ..errors import GlassgraphError, invalid_request, unknown
from ..service import export, predictions, studies
from ..service.directory import Directory
from ..service.indices import format_index, listed_twin
from ..service.inputs import graph_values
from ..service.jobs import Job, UnknownJob
from ..service.methods import verdicts
from ..service.results import Ask
from ..service.service import Service
from ..service.subject import Subject
from ..studies import applicable
from . import schemas
from .openapi import Route, describe

MOST_BYTES = 2**16


class Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._base = f"{service.settings.prefix}api"
        self._writers: WeakKeyDictionary[Job[Any], Callable[[Any], str]] = WeakKeyDictionary()
        later = {202: schemas.Job}
        self.routes = [
            Route("GET", "/cases", self.list_cases, {200: schemas.Offers}),
            Route("GET", "/cases/{name}", self.describe_case, {200: schemas.CaseFacts}),
            Route("POST", "/predict", self.predict, {200: schemas.Prediction}, schemas.PredictQuestion),
            Route(
                "POST", "/explain", self.explain, {200: schemas.Explanation, **later}, schemas.ExplainQuestion
            ),
            Route("POST", "/studies", self.start_study, {200: None, **later}, schemas.StudyQuestion),
            Route("GET", "/jobs/{id}", self.read_job, {200: schemas.Job}),
            Route("DELETE", "/jobs/{id}", self.cancel_job, {200: schemas.Job}),
        ]

    def mount(self, server: Flask) -> None:
        for route in self.routes:
            rule = self._base + route.path.replace("{name}", "<path:name>").replace("{id}", "<id>")
            server.add_url_rule(rule, route.handle.__name__, partial(_call, route), methods=[route.verb])
        server.add_url_rule(
            f"{self._base}/openapi.json", "openapi", lambda: _answer(describe(self.routes, self._base))
        )
        # Dash answers every other address with the page.
        server.add_url_rule(
            f"{self._base}/<path:_>", "no_route", self._no_route, methods=["GET", "POST", "DELETE"]
        )

    def list_cases(self) -> Response:
        """List the cases on offer."""
        cases = self._service.cases
        offers = [
            schemas.Offer(name=name, title=offer.title, at_hand=offer.at_hand())
            for name, offer in cases.offers.items()
        ]
        return _answer(schemas.Offers(default=cases.default, cases=offers))

    def describe_case(self, name: str) -> Response:
        """Describe a case, and say which methods apply to it."""
        cases = self._service.cases
        try:
            case = cases.open(name)
        except GlassgraphError:
            if name in cases.offers:
                raise
            raise NotFound(str(unknown("case", name, cases.offers))) from None
        methods = {
            verdict.method.name: schemas.MethodFacts(
                title=verdict.method.title,
                meaning=verdict.method.meaning,
                obstacle=verdict.reason,
                settings=verdict.method.settings.model_json_schema(),
            )
            for verdict in verdicts(case)
        }
        facts = schemas.CaseFacts(
            name=name,
            description=case.description,
            task=str(case.task),
            understood=case.understood,
            device=str(case.device),
            classes=list(case.class_names),
            default_index=format_index(case.default_index),
            default_methods=case.default_methods,
            methods=methods,
            studies=applicable(case),
        )
        return _answer(facts)

    def predict(self, question: schemas.PredictQuestion) -> Response:
        """Give the model's outputs for one node, edge, link or graph."""
        subject = self._subject(question)
        case, index, task = subject.case, subject.index, subject.case.task
        outputs, (answer, label) = case.predict(index), predictions.whole_answer(case, index)
        answers = [task.answers(outputs.numpy(), target).item() for target in range(len(outputs))]
        prediction = schemas.Prediction(
            case=str(subject.view.case),
            index=format_index(index),
            outputs=outputs.tolist(),
            probabilities=case.probabilities(index).tolist() if task.has_probabilities else None,
            predicted=answers[0] if task.picks_class else answers if task.has_probabilities else None,
            truth=predictions.truth_of(case, listed_twin(case, index)).tolist(),
            answer=answer,
            label=label,
            graph_features={**graph_values(Directory(case, index))},
        )
        return _answer(prediction)

    def explain(self, question: schemas.ExplainQuestion) -> Response:
        """Explain one prediction."""
        service = self._service
        case = service.cases.open(question.case or service.cases.default)
        method = question.method or case.default_methods[0]
        subject = self._subject(
            question,
            methods=[method],
            target=question.target,
            versus=question.versus,
            settings={method: question.settings},
        )
        ask, write = Ask.of(subject, method), partial(export.to_json, subject)
        if service.results.is_quick(ask):
            return _answer(orjson.Fragment(write(service.results.explanation(ask))))
        return self._follow(service.jobs.submit(service.results.task(ask)), question.wait, write)

    def start_study(self, question: schemas.StudyQuestion) -> Response:
        """Start a study of the whole data set. Its result is the report that `glassgraph study` prints."""
        case = question.case or self._service.cases.default
        job = studies.start(self._service, case, question.study, question.settings)
        return self._follow(job, question.wait, lambda report: report.to_json())

    def read_job(self, id: str) -> Response:
        """Give a job's progress and, once it is done, its result."""
        return self._state(self._job(id))

    def cancel_job(self, id: str) -> Response:
        """Cancel a job. The work goes on only if someone else waits for the same result."""
        job = self._job(id)
        job.cancel()
        return self._state(job)

    def _subject(self, question: schemas.PredictQuestion, **view: object) -> Subject:
        index = None if question.index is None else format_index(question.index)
        return self._service.subject({"case": question.case, "index": index, **view})

    def _follow(self, job: Job[Any], seconds: float, write: Callable[[Any], str]) -> Response:
        if job.wait(seconds).finished:
            return _answer(orjson.Fragment(write(job.result())))
        self._writers[job] = write
        self._service.jobs.keep(job)
        response = self._state(job)
        response.status_code, response.location = 202, f"{self._base}/jobs/{job.id}"
        return response

    def _job(self, job_id: str) -> Job[Any]:
        job = self._service.jobs.find(job_id)
        if job not in self._writers:
            raise UnknownJob("That job belongs to the page. Start one through the API.")
        return job

    def _state(self, job: Job[Any]) -> Response:
        progress = job.progress()
        result = orjson.Fragment(self._writers[job](job.result())) if progress.state == "done" else None
        return _answer({"id": job.id, **asdict(progress), "result": result})

    def _no_route(self, _: str) -> Response:
        known = ", ".join(f"{route.verb} {self._base}{route.path}" for route in self.routes)
        raise NotFound(f"There is no such route. Choose from: {known}.")


def _call(route: Route, **parameters: str) -> Response:
    if route.question is None:
        return route.handle(**parameters)
    request.max_content_length = MOST_BYTES
    try:
        question = route.question.model_validate_json(request.get_data())
    except ValidationError as error:
        raise invalid_request(error) from None
    return route.handle(question)


def _answer(content: object) -> Response:
    plain = content.model_dump() if isinstance(content, BaseModel) else content
    return Response(orjson.dumps(plain), mimetype="application/json", headers={"Cache-Control": "no-store"})
