"""What the JSON API takes and gives. Requests are checked against these, and OpenAPI describes them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr

from ..service.jobs import State

LONGEST_WAIT = 60

Text = Annotated[StrictStr, Field(max_length=2000)]
Name = StrictInt | Text
Wait = Annotated[
    float, Field(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the result before answering 202.")
]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class CaseQuestion(Shape):
    case: Text | None = Field(None, description="Default: the server's first case.")


class PredictQuestion(CaseQuestion):
    index: (
        Name | Annotated[tuple[Name | tuple[Text, Text, Text], ...], Field(min_length=2, max_length=4)] | None
    ) = Field(
        None,
        description="A number, a list such as [3, 5], a name or a SMILES. Default: the case's own.",
    )


class ExplainQuestion(PredictQuestion):
    method: Text | None = Field(None, description="Default: the case's first default method.")
    target: Name | None = Field(
        None, description="A class, label or output, by number or name. Default: the likeliest one."
    )
    versus: Name | None = Field(None, description="Explain the target rather than this class.")
    settings: dict[Text, Any] = Field({}, max_length=50, description="The method's own.")
    wait: Wait = 30


class StudyQuestion(CaseQuestion):
    study: Text
    settings: dict[Text, Any] = Field({}, max_length=50)
    wait: Wait = 0


class Offer(Shape):
    name: str
    title: str
    at_hand: bool = Field(description="False if opening it would download its data.")


class Offers(Shape):
    default: str
    cases: list[Offer]


class MethodFacts(Shape):
    title: str
    meaning: str
    obstacle: str | None = Field(description="Why it does not apply to this model; null if it does.")
    settings: dict[str, Any] = Field(description="A JSON Schema.")


class CaseFacts(Shape):
    name: str
    description: str
    task: str
    understood: list[str] = Field(description="What the model's outputs and inputs were taken to mean.")
    device: str
    classes: list[str]
    default_index: str
    default_methods: list[str]
    methods: dict[str, MethodFacts]
    studies: dict[str, str | None] = Field(
        description="What each study needs that the case lacks; null if it can run."
    )


class Prediction(Shape):
    case: str
    index: str
    outputs: list[float | None] = Field(
        description="Logits, or regression values. A value that is not finite is null."
    )
    probabilities: list[float | None] | None = Field(
        description="One for each class, or an independent one for each label."
    )
    predicted: int | list[int] | None = Field(description="The class, or 1 or 0 for each label.")
    truth: list[float | None] = Field(
        description="The true class, or a number for each label or output. What is not known is null."
    )
    answer: str
    label: str | None = Field(description="The truth in words.")
    graph_features: dict[str, float | None] = Field(description="The inputs of the whole graph, by name.")


class Explanation(Shape):
    """As `glassgraph explain` prints it."""

    model_config = ConfigDict(extra="allow")

    case: str
    index: str
    method: str
    settings: dict[str, Any]
    target: int
    target_name: str
    versus: int | None
    output: float | None = Field(description="The explained logit or value, less that of `versus`.")
    ledger: dict[str, float | None] | None
    details: dict[str, Any]
    nodes: list[dict[str, Any]] = Field(description="Rows of node, name and score.")
    edges: list[dict[str, Any]] = Field(description="Rows of edge, source, target and score.")
    self_loops: list[dict[str, Any]] = Field(
        description="Rows of node, name and score, for added self-loops."
    )
    features: list[dict[str, Any]] = Field(
        description="Rows of node, feature, name and score, for scores that are not zero."
    )
    edge_features: list[dict[str, Any]]
    graph_features: list[dict[str, Any]] = Field(description="Rows of feature, name and score.")


class Job(Shape):
    id: str
    state: State
    fraction: float
    message: str | None = Field(description="Why it failed or stopped.")
    result: dict[str, Any] | None = Field(
        None, description="Once it is done: an explanation, or a study's report."
    )


class Error(Shape):
    error: str = Field(description="The cause and the remedy.")
