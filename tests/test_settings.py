import pytest

from gpn_dgl import GpnError, Settings
from gpn_dgl.config_file import read_config
from gpn_dgl.settings import Extent


def test_choices_override_the_preset_which_overrides_the_defaults():
    settings = Settings(preset="paper-amazon", latent=12)
    assert (settings.latent, settings.teleport, settings.operator, settings.hidden) == (12, 0.2, "power", (64,))


def test_only_the_auto_preset_adapts_to_the_graph_and_choices_win():
    small, large = Extent(9_999, 500, 256, 7), Extent(50_000, 10_000, 128, 40)
    names = "hidden", "latent", "top_k", "input_dropout"

    def sizes(extent, **choices):
        return [getattr(Settings.for_graph(extent, choices), name) for name in names]

    assert sizes(small) == [(64,), 16, 128, 0.5]
    assert sizes(large, top_k=8) == [(256, 256), 40, 8, 0]
    assert sizes(large, variant="original") == [(256, 256), 16, 32, 0]
    assert sizes(small, preset="paper") == sizes(large, preset="paper") == [(64,), 16, 32, 0]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"dropuot": 0.1}, "unknown setting 'dropuot'; did you mean 'dropout'"),
        ({"dropout": 1}, "dropout must be a number from 0 to below 1, not 1"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"epochs": True}, "epochs must be a whole number"),
        ({"learning_rate": "nan"}, "learning_rate must be"),
        ({"teleport": "0,2"}, "teleport must be .* not '0,2'"),
        ({"hidden": "64,0"}, "hidden must be"),
        ({"hidden": None}, "hidden must be"),
        ({"preset": "papr"}, "preset must be one of auto, paper, paper-amazon, arxiv"),
        ({"preset": "paper", "sharpness": 4}, "sharpness must be 1 in the original variant"),
        ({"top-k": 3, "top_k": 4}, "given twice"),
    ],
)
def test_a_mistake_is_refused_by_name(choices, message):
    with pytest.raises(GpnError, match=message):
        Settings(**choices)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_as_people_type_it(tmp_path, encoding):
    text = "# mine\r\n\r\nLearning-Rate: 1e-3\r\nseed: 010\r\nhidden: 32, 16\r\npreset: Paper_Amazon\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    expected = {"learning_rate": 0.001, "seed": 10, "hidden": (32, 16), "preset": "paper-amazon"}
    assert read_config(tmp_path / "c.yaml") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1", "name: value"),
        ("seed: 1\nhidden: [1", "line 2: not valid YAML"),
        ("sed: 1", "c.yaml: unknown setting 'sed'"),
        ("seed: 1\nseed: 2", "'seed' is given twice"),
        ("hidden:", "hidden must be"),
    ],
)
def test_a_bad_config_file_is_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(GpnError, match=message):
        read_config(tmp_path / "c.yaml")
