"""Moves the first linear map in front of the gates and aggregations that precede it.

Gathering, scaling and summing rows commute with a linear map of the columns. Once the map comes first, wide
features are projected once for all copies, and messages are as narrow as the hidden layer.
"""

from dataclasses import replace
from functools import cache

from . import algebra
from .tape import Kind, Value, rewrite


def hoist(root: Value, *, past_messages: bool = True) -> Value:
    @cache
    def mixes_input_rows(value: Value) -> bool:
        """Whether the value is a fixed combination of rows of the input."""
        if len(value.shape) != 2 or value.axis != 0:
            return False
        if value.kind is Kind.INPUT:
            return bool(value.site.columns is None)
        varying = [operand for operand in value.operands if operand.varies]
        if value.name in ("mul", "div"):
            constants = [operand for operand in value.operands if not operand.varies]
            if len(constants) != 1 or constants[0].shape[-1:] not in ((), (1,)):
                return False
        elif value.name not in ("gate", "gather", "scatter_sum", "add") or len(varying) < len(value.operands):
            return False
        return all(operand.shape[1:] == value.shape[1:] and mixes_input_rows(operand) for operand in varying)

    @cache
    def project(value: Value, weight: Value) -> Value:
        if value.kind is Kind.INPUT:
            return replace(algebra.linear(value, weight), name="project")
        operands = tuple(project(o, weight) if o.varies else o for o in value.operands)
        return replace(value, operands=operands, shape=(value.shape[0], weight.shape[0]))

    def change(_: Value, value: Value) -> Value:
        if value.name != "linear" or not mixes_input_rows(operand := value.operands[0]):
            return value
        # A narrow input costs nothing to copy, and a map that widens it would make every message dearer.
        outputs, inputs = value.operands[1].shape
        straight = operand.kind is Kind.GATE and operand.operands[0].kind is Kind.INPUT
        gains = inputs >= outputs if straight else past_messages and inputs >= 2 * outputs
        return project(*value.operands) if gains else value

    hoisted = rewrite(root, change)
    # A function that calls itself is a cycle, and would keep the tape alive.
    mixes_input_rows.cache_clear()
    project.cache_clear()
    return hoisted
