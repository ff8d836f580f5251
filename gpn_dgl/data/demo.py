"""A small built-in graph on which uncertainty has something to find."""

import numpy as np

from gpn_dgl.data.graph import Graph
from gpn_dgl.data.split import Role, drawn_split

_TOPICS = 5
_NODES_PER_TOPIC = 400
_WORDS_PER_TOPIC = 60
_WORDS_PER_NODE = 30
_LINKS_PER_NODE = 3
_OWN_WORD_SHARE = 0.35
_OWN_LINK_SHARE = 0.8


def demo_graph() -> Graph:
    """Documents on five topics that link to each other. Topic 4 has no training or validation label.

    Its nodes are all test nodes, so a run can show whether low evidence finds them.
    """
    rng = np.random.default_rng(0)
    nodes = _TOPICS * _NODES_PER_TOPIC
    topic = np.arange(nodes) % _TOPICS

    def draw(count: int, own_share: float, per_topic: int) -> np.ndarray:
        """For each node, `count` words or nodes, which lean toward the node's own topic."""
        shape = (nodes, count)
        topics = np.where(rng.random(shape) < own_share, topic[:, None], rng.integers(_TOPICS, size=shape))
        return rng.integers(per_topic, size=shape) * _TOPICS + topics

    features = np.zeros((nodes, _TOPICS * _WORDS_PER_TOPIC), np.float32)
    np.put_along_axis(features, draw(_WORDS_PER_NODE, _OWN_WORD_SHARE, _WORDS_PER_TOPIC), 1, axis=1)
    links = draw(_LINKS_PER_NODE, _OWN_LINK_SHARE, _NODES_PER_TOPIC)
    edges = np.stack([np.repeat(np.arange(nodes), _LINKS_PER_NODE), links.ravel()])

    roles = np.where(topic == _TOPICS - 1, Role.TEST, drawn_split(topic, seed=0))
    return Graph.from_arrays(edges, features, topic, roles == Role.TRAIN, roles == Role.VALID, roles == Role.TEST)
