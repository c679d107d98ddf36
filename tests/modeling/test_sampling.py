import pytest
import torch
from detectron2.modeling.sampling import subsample_labels
from scipy.stats import chisquare

from fsdet.modeling.matching import BACKGROUND, NEUTRAL
from fsdet.modeling.sampling import noise, sample
from tests.tiny import DEVICES


def shuffled_matches(objects, background, neutral):
    matches = torch.tensor([*range(objects), *[BACKGROUND] * background, *[NEUTRAL] * neutral])
    return matches[torch.randperm(len(matches), generator=torch.Generator().manual_seed(0))].int()


@pytest.mark.parametrize("counts", [(0, 0, 0), (0, 0, 5), (3, 99, 9), (50, 99, 9), (50, 4, 40)])
def test_as_many_of_each_are_drawn_as_by_detectron2(counts):
    matches = shuffled_matches(*counts)
    labels = torch.where(matches >= 0, 1, matches + 1)  # Detectron2's are 1, 0 and -1
    objects, background = subsample_labels(labels, 32, 0.25, bg_label=0)
    drawn, found = sample(matches, 32, 0.25, seed=7)
    assert len(drawn.unique()) == len(drawn) and torch.equal(found, matches[drawn])
    assert (found >= 0).tolist() == [True] * len(objects) + [False] * len(background)
    assert NEUTRAL not in found


def test_every_candidate_is_as_likely_and_neighbours_are_independent():
    matches = shuffled_matches(40, 160, 0)
    chosen = torch.zeros(1500, 200)
    for seed, row in enumerate(chosen):
        row[sample(matches, 32, 0.25, seed)[0]] = 1
    for group in (matches >= 0, matches < 0):
        assert chisquare(chosen[:, group].sum(dim=0).double()).pvalue > 0.01
    assert torch.corrcoef(chosen.T).diagonal(1).mean().abs() < 0.02


@pytest.mark.parametrize("device", DEVICES)
def test_a_draw_depends_on_its_seed_alone(device):
    matches, seed = shuffled_matches(40, 5000, 99), 2**62 - 1
    expected = sample(matches, 256, 0.5, seed)[0]
    padded = torch.cat([torch.full((7,), NEUTRAL), matches]).to(device)
    found = sample(padded, 256, 0.5, torch.tensor(seed, device=device))[0]
    assert torch.equal(found.cpu() - 7, expected)
    assert not torch.equal(sample(matches, 256, 0.5, seed + 1)[0], expected)
    assert len(noise(torch.arange(10**6), seed).unique()) == 10**6
