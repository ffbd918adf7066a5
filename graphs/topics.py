"""A generated citation-like graph whose features are readable words. None of its papers exists.

1. Each paper has a topic, and draws its words from that topic, from one other, and from common words.
2. Each paper cites earlier ones: mostly on its own topic, preferring those already cited, and often
   following a citation of the paper it has just cited.
"""

import random
from dataclasses import replace

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from .graph_set import GraphSet
from .splits import hold_out_links, node_masks

_TOPIC_WORDS = {
    "Astronomy": "galaxy orbit telescope comet nebula quasar supernova planet redshift eclipse asteroid "
    "pulsar stellar lunar meteor cosmic",
    "Genetics": "gene genome mutation allele chromosome protein enzyme heredity clone codon phenotype embryo "
    "ribosome plasmid mitosis nucleotide",
    "Climate": "warming glacier rainfall drought ozone monsoon aerosol ocean permafrost emission storm "
    "humidity arctic methane flood cloud",
    "Economics": "market inflation tariff wage auction credit monopoly tax currency trade pension subsidy "
    "recession price investment budget",
    "Linguistics": "syntax vowel dialect grammar phoneme verb lexicon accent suffix pronoun bilingual "
    "consonant idiom tense syllable clause",
    "Robotics": "robot sensor gripper actuator motor navigation torque drone lidar joint wheel autonomous "
    "gait servo obstacle manipulator",
}
_COMMON_WORDS = (
    "analysis approach data effect estimate evidence experiment framework measure method model network "
    "pattern process result review sample signal structure study survey system theory trend"
)


def generate_topics(papers: int = 600, seed: int = 0) -> GraphSet:
    chance = random.Random(seed)
    vocabularies = [words.split() for words in _TOPIC_WORDS.values()]
    vocabulary = [word for words in vocabularies for word in words] + _COMMON_WORDS.split()
    topics = [chance.randrange(len(vocabularies)) for _ in range(papers)]

    x = torch.zeros(papers, len(vocabulary))
    titles = []
    for paper, topic in enumerate(topics):
        words = chance.sample(vocabularies[topic], chance.randint(1, 4))
        words += chance.sample(chance.choice(vocabularies), chance.randint(1, 3))
        common = chance.sample(_COMMON_WORDS.split(), chance.randint(3, 6))
        x[paper, [vocabulary.index(word) for word in words + common]] = 1
        titles.append(f"{chance.choice(words).capitalize()} {common[0]}")

    labels = torch.tensor(topics)
    data = Data(
        x=x,
        edge_index=to_undirected(torch.tensor(_citations(topics, chance)).T, num_nodes=papers),
        y=labels,
        **node_masks(labels, train_per_class=papers // 30, validation=papers // 5),
    )
    return GraphSet(data, class_names=list(_TOPIC_WORDS), feature_names=vocabulary, node_names=titles)


def generate_topic_links() -> GraphSet:
    """The same papers, with the question of which pairs are linked."""
    topics = generate_topics()
    data, splits = hold_out_links(topics.data)
    return replace(topics, data=data, splits=splits, class_names=["No citation", "Citation"])


def _citations(topics: list[int], chance: random.Random) -> list[tuple[int, int]]:
    neighbours: list[list[int]] = [[] for _ in topics]
    for paper in range(1, len(topics)):
        appeal = [
            (3 + len(neighbours[earlier])) * (25 if topics[earlier] == topics[paper] else 1)
            for earlier in range(paper)
        ]
        cited: list[int] = []
        for _ in range(chance.randint(1, 3)):
            if cited and neighbours[cited[-1]] and chance.random() < 0.4:
                cited.append(chance.choice(neighbours[cited[-1]]))
            else:
                cited += chance.choices(range(paper), appeal)
        for earlier in sorted(set(cited)):
            neighbours[earlier].append(paper)
            neighbours[paper].append(earlier)
    return [(paper, other) for paper, others in enumerate(neighbours) for other in others]
