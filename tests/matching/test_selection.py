import torch

from gpushape.matching.selection import count_hits, select_forward, z_scored


def test_hits_equal_a_plain_count(device, backend):
    generator = torch.Generator().manual_seed(0)
    matrices = torch.randint(0, 9, (4, 30, 30), generator=generator).short()
    total = torch.randint(0, 9, (6, 30), generator=generator).int()
    candidates, queries = torch.tensor([3, 0, 2]), torch.arange(0, 30, 5)
    mates, window = queries[:, None] + torch.arange(5), torch.tensor([1, 5, 10, 10, 29, 30])
    mates[2, 3:] = -1
    expected = [
        sum(
            int((row <= row[mate]).sum() <= size)
            for row, own, size in zip(total + matrices[c, queries], mates, window, strict=True)
            for mate in own[own >= 0]
        )
        for c in candidates
    ]
    arguments = (x.to(device) for x in (matrices, candidates, total, queries, mates, window))
    assert count_hits(*arguments).tolist() == expected


def test_selection_finds_the_complementary_matrices_and_sees_only_members(device, backend):
    labels = torch.arange(16).repeat_interleave(4)
    noise = torch.rand(64, generator=torch.Generator().manual_seed(0))
    clues = [noise, labels % 4, noise.flip(0), labels // 4]
    matrices = torch.stack([z_scored((x[:, None] - x).abs().float())[0] for x in clues]).to(device)
    assert sorted(select_forward(matrices, [0, 1, 2, 3], labels.to(device))) in (
        [1, 3],
        [0, 1, 3],
        [1, 2, 3],
    )

    members = (torch.arange(64) % 4 > 0).to(device)
    chosen = select_forward(matrices, [0, 1, 2, 3], labels.to(device), members)
    matrices[:, ~members] = matrices[:, :, ~members] = 0
    assert select_forward(matrices, [0, 1, 2, 3], labels.to(device) * members, members) == chosen
