import numpy as np

from tests.parity.table import case, fixed

_rng = np.random.default_rng(0)
SCORES, LABELS = fixed(_rng.random((40, 5))), _rng.integers(0, 5, (40, 1))


def top_k(p, scores, labels):
    meter = p.metric.Accuracy(topk=(1, 3), name="hit")
    hits = meter.compute(scores, labels)
    return hits, meter.update(hits), meter.accumulate(), meter.name(), p.metric.accuracy(scores, labels, k=2)


def binary(p, scores, labels):
    meters = p.metric.Auc(num_thresholds=15), p.metric.Precision(), p.metric.Recall()
    for meter, preds in zip(meters, (scores[:, :2], scores[:, 1], scores[:, 1])):
        meter.update(preds.numpy(), labels.numpy() % 2)
    return [(meter.name(), meter.accumulate()) for meter in meters]


def shuffled(p):
    np.random.seed(0)
    loader = p.io.DataLoader([(np.full(2, n, "float32"), n) for n in range(7)], batch_size=3, shuffle=True)
    samplers = (
        p.io.RandomSampler(range(6), True, 8),
        p.io.WeightedRandomSampler(np.arange(4.0), 5),
    )
    return [batch for _ in range(2) for batch in loader], [[int(n) for n in sampler] for sampler in samplers]


def shared_out(p, length, batch_size, ranks, shuffle, drop_last):
    found = []
    for rank in range(ranks):
        sampler = p.io.DistributedBatchSampler(range(length), batch_size, ranks, rank, shuffle, drop_last)
        found += [len(sampler), list(sampler), list(sampler)]
        sampler.set_epoch(7)
        found += [list(sampler), sampler.epoch, sampler.num_samples, sampler.total_size]
    return found


for sizes in ((23, 4, 3), (16, 4, 2), (2, 3, 5), (7, 2, 1)):
    case(shared_out, *sizes, False, False)
    case(shared_out, *sizes, True, False)
    case(shared_out, *sizes, True, True)
case(top_k, SCORES, LABELS)
case(binary, SCORES, LABELS)
case(shuffled)
case(lambda p: p.summary(p.nn.Sequential(p.nn.Linear(2, 3), p.nn.BatchNorm1D(3)), (-1, 2)))
