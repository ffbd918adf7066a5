"""A few hundred random models. `python benchmarks/fuzz.py --seed N` shows one that fails."""

import random
from dataclasses import replace

import pytest

import glassgraph as gg

from .comparisons import COMPARISONS
from .heads import HEADS
from .readouts import READOUTS
from .recipes import STEPS, draw_recipe
from .runner import refused_share, run_seed, summary

SEEDS = range(300)


@pytest.fixture(scope="module")
def results():
    return [result for seed in SEEDS for result in run_seed(seed)]


def test_no_number_is_wrong_and_nothing_crashes(results):
    assert not any(result.failed for result in results), summary(results)


def test_few_comparisons_are_refused_or_undefined(results):
    assert refused_share(results) < 0.05, summary(results)
    assert sum(result.status == "undefined" for result in results) < 0.03 * len(results), summary(results)


def test_every_comparison_is_made(results):
    assert {result.comparison for result in results if result.status == "right"} == set(COMPARISONS)


def test_every_piece_is_drawn():
    recipes = [draw_recipe(random.Random(seed)) for seed in range(2000)]
    assert {name for recipe in recipes for name in recipe.steps} == set(STEPS)
    for level, readouts in READOUTS.items():
        assert {recipe.readout for recipe in recipes if recipe.level == level} == set(readouts)
    for kind, heads in HEADS.items():
        assert {recipe.head for recipe in recipes if recipe.kind == kind} == set(heads)


def test_an_error_of_one_percent_is_noticed(results, monkeypatch):
    explain = gg.Case.explain

    def slightly_off(*arguments, **settings):
        found = explain(*arguments, **settings)
        return found if found.node_scores is None else replace(found, node_scores=1.01 * found.node_scores)

    monkeypatch.setattr(gg.Case, "explain", slightly_off)
    for name in ("mask_nodes", "delete_nodes", "lrp_ledger"):
        precise = (r for r in results if r.recipe.dtype == "float64" and r.status == "right")
        seed = next(result.seed for result in precise if result.comparison == name)
        assert {result.comparison: result.status for result in run_seed(seed)}[name] == "wrong"
