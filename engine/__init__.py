"""Runs a stranger's model on just the part of the graph that one prediction depends on.

1. `binding` copies the model, and `roles` reads from a `journal` of one call what each input is. `recorder`
   then runs it while `lowering` writes each operation on a `tape`. Whatever does not depend on the features,
   such as degrees, becomes a constant.
2. `plan` works out, backwards from the output, which rows of each value one prediction needs, and `field`
   fills those rows in for given targets. That is the exact receptive field, for any architecture.
3. A `program` replays the tape on those rows. Gates on inputs and messages (`taps`) let `masking` and
   `gradients` intervene, and `relevance` replays it under LRP's rules.
"""
