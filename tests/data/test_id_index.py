import numpy as np
import pyarrow as pa
import pytest

from gpn_dgl.data import id_index
from gpn_dgl.data.id_index import IdIndex


def random_ids(count, seed):
    """Many share their first bytes, or differ only in length or in NULs at the end."""
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(["a", "b", "\0", "é"], length)) for length in rng.integers(0, 19, count)]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_finds_what_a_dict_finds(kind, monkeypatch):
    monkeypatch.setattr(id_index, "_BLOCK_IDS", 700)
    known, asked = random_ids(3000, 0), random_ids(3000, 1)
    first = {name: place for place, name in reversed(list(enumerate(known)))}
    index = IdIndex(pa.array(["before", *known], kind)[1:])
    assert index.first_places.tolist() == [first[name] for name in known]
    found = index.find(pa.chunked_array([asked, [], known], kind))
    assert found.tolist() == [first.get(name, -1) for name in asked + known]


def test_ids_with_one_hash_stay_apart():
    known, asked = (
        id_index._Records.of(pa.array(ids)) for ids in (["a", "bb", "b" * 9], ["b" * 9, "b", "bb", "b" * 8])
    )
    known.hashes[:] = asked.hashes[:] = 7
    slots = np.zeros(8, np.uint64)
    assert id_index._probe(slots, known.words, *known, True).tolist() == [0, 1, 2]
    assert id_index._probe(slots, known.words, *asked, False).tolist() == [2, -1, 1, -1]


def test_numbers_are_exact_and_meet_text():
    index = IdIndex(pa.array([2**53, 2**53 + 1, -7]))
    assert index.find(pa.array([2**53 + 1, 7, -7])).tolist() == [1, -1, 2]
    assert index.find(pa.array(["9007199254740992", "-07"])).tolist() == [0, -1]
