"""Graph networks: message passing, scatters and indexing, without the compiled extensions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

EDGES = torch.tensor([[0, 0, 1, 1, 2, 2, 3, 4, 4, 5], [1, 2, 0, 2, 0, 1, 4, 3, 5, 4]])
BATCH = torch.tensor([0, 0, 0, 1, 1, 1])
CONVOLUTIONS = "GCNConv SAGEConv GraphConv GATConv TransformerConv SGConv ARMAConv GENConv"
NORMS = "InstanceNorm LayerNorm GraphNorm"
AGGREGATIONS = "Sum Mean Max Min Mul Var Std Softmax PowerMean Median"
STRUCTURE = """
    add_self_loops add_remaining_self_loops remove_self_loops to_undirected coalesce to_dense_adj
    sort_edge_index is_undirected remove_isolated_nodes negative_sampling dropout_edge dropout_node
    get_laplacian to_torch_coo_tensor to_torch_csr_tensor assortativity
"""


def run(kind: Any, sizes: tuple[Any, ...], *inputs: Any, **options: Any) -> None:
    backward(kind(*sizes, **options)(leaf(6, 4), *inputs))


def dense(nn: Any, utils: Any) -> None:
    x, mask = utils.to_dense_batch(leaf(6, 4), BATCH)
    adjacency = utils.to_dense_adj(EDGES, BATCH, leaf(10))
    for kind in (nn.DenseGCNConv, nn.DenseSAGEConv):
        backward(kind(4, 4)(x, adjacency, mask))
    for pool in (nn.dense_diff_pool, nn.dense_mincut_pool):
        backward(pool(x, adjacency, leaf(2, 3, 2), mask))
    utils.dense_to_sparse(adjacency)


def autoencode(nn: Any) -> None:
    model = nn.GAE(nn.GCN(4, 4, 2, norm="batch_norm", jk="cat", dropout=0.1))
    backward(model.recon_loss(model.encode(leaf(6, 4), EDGES), EDGES))


def layer_cases(nn: Any) -> Iterator[Case]:
    for name in CONVOLUTIONS.split():
        yield partial(run, getattr(nn, name), (4, 8), EDGES)
    yield partial(run, nn.ChebConv, (4, 4, 3), EDGES)
    yield partial(run, nn.GatedGraphConv, (4, 2), EDGES)
    yield partial(run, nn.APPNP, (2, 0.1), EDGES)
    yield partial(run, nn.AGNNConv, (), EDGES)
    yield partial(run, nn.RGCNConv, (4, 4, 2), EDGES, EDGES[0] % 2, num_bases=2)
    yield partial(run, nn.GMMConv, (4, 4, 2, 2), EDGES, leaf(10, 2))
    yield partial(run, nn.CGConv, (4, 2), EDGES, leaf(10, 2))
    yield lambda: run(nn.GINConv, (nn.MLP([4, 4, 4]),), EDGES, train_eps=True)
    yield lambda: run(nn.EdgeConv, (nn.MLP([8, 4]),), EDGES)
    for name in NORMS.split():
        yield partial(run, getattr(nn, name), (4,), BATCH)
    for kind in (nn.PairNorm, nn.GraphSizeNorm, nn.MeanSubtractionNorm):
        yield partial(run, kind, (), BATCH)
    yield partial(run, nn.DiffGroupNorm, (4, 2))
    for name in AGGREGATIONS.split():
        yield partial(run, getattr(nn.aggr, f"{name}Aggregation"), (), BATCH)
    for kind in (nn.aggr.Set2Set, nn.aggr.LSTMAggregation):
        yield partial(run, kind, (4, 2), BATCH)
    yield partial(run, nn.aggr.SortAggregation, (2,), BATCH)
    for kind in (nn.TopKPooling, nn.SAGPooling):
        yield partial(run, kind, (4,), EDGES, None, BATCH)


def cases(package: ModuleType) -> Iterator[Case]:
    nn, utils = package.nn, package.utils
    yield from layer_cases(nn)
    yield partial(dense, nn, utils)
    yield partial(autoencode, nn)
    for name in STRUCTURE.split():
        yield partial(getattr(utils, name), EDGES)
    for pool in (nn.global_add_pool, nn.global_mean_pool, nn.global_max_pool):
        yield partial(lambda f: backward(f(leaf(6, 4), BATCH)), pool)
    yield lambda: backward(nn.avg_pool_x(BATCH, leaf(6, 4), BATCH))
    yield lambda: backward(utils.subgraph([0, 1], EDGES, leaf(10), relabel_nodes=True))
    yield partial(utils.k_hop_subgraph, 0, 2, EDGES, relabel_nodes=True)
    yield partial(utils.homophily, EDGES, BATCH)
    yield partial(utils.unbatch_edge_index, EDGES, BATCH)
    yield lambda: package.data.Batch.from_data_list([package.data.Data(leaf(6, 4), EDGES)] * 2)
