"""Small random models and data, each compared with naive oracles on the unmodified model.

1. `recipes` draws a seed's choices, from the pieces in `layers`, `tricks`, `readouts` and `heads`.
2. `data` and `models` build them, the way other people write models.
3. `oracles` computes the right values with PyTorch alone, one graph at a time.
4. `comparisons` asks Glassgraph's public API for the same values, and `runner` judges and counts.

`python benchmarks/fuzz.py --seed N` prints one case.
"""
