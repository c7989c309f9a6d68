"""Inputs that would send a naive inference round for ever, or off the end of the stack."""

import cProfile

import pytest

from benchmarks.speed import inheritance
from obelisk_lint.project.cache import Cache
from obelisk_lint.project.pool import prepare_process
from obelisk_lint.project.workspace import Workspace
from obelisk_lint.semantic.builder import GraphBuilder
from obelisk_lint.semantic.worker import Worker

CHAIN = 1000
SOURCES = {
    "recursion": """
def even(x, n):
    return odd(x, n - 1) if n else torch.ones(2)
def odd(x, n):
    return even(x, n - 1) + odd(x, n - 2)
result = even(None, 9)
""",
    "deep inheritance": "class C0(torch.nn.Module):\n"
    "    def __init__(self):\n        self.weight = torch.ones(2)\n"
    + "".join(f"class C{i + 1}(C{i}):\n    pass\n" for i in range(CHAIN))
    + f"result = C{CHAIN}().weight\n",
    "diamonds": "class A0:\n    weight = torch.ones(2)\nclass B0:\n    pass\n"
    + "".join(f"class {n}{i + 1}(A{i}, B{i}):\n    pass\n" for i in range(100) for n in "AB")
    + "result = A100().weight\n",
    "a class that is its own base": """
def make():
    return Loop
class Loop(make()):
    weight = torch.ones(2)
result = Loop().weight
""",
    "a sequence that holds itself": """
class Nest(torch.nn.Sequential):
    def __init__(self, depth):
        super().__init__(torch.nn.ReLU(), torch.nn.Sequential(Nest(depth - 1)), Nest(depth - 2))
result = Nest(3)(torch.ones(2))
""",
    "layers within layers": "class L0(torch.nn.Module):\n    def forward(self, x): return x + 1\n"
    + "".join(
        f"class L{i + 1}(torch.nn.Module):\n    def __init__(self): self.inner = L{i}()\n"
        "    def forward(self, x): return self.inner(x) + self.inner(x * 2)\n"
        for i in range(200)
    )
    + "result = L200()(torch.ones(2))\n",
    "a layer that calls its own kind": """
class Tree(torch.nn.Module):
    def __init__(self):
        self.child = Tree()
    def forward(self, x):
        return torch.cat([x, self.child(x.half())])
result = Tree()(torch.ones(2))
""",
    "a long chain": "result = torch.ones(2)\n" + "result = result + 1\n" * 3000,
    "a long sum": "x = torch.ones(2)\nresult = " + " + ".join(["x"] * 300) + "\n",
    "many branches": "result = torch.ones(2)\nif result: pass\n" + "elif result: pass\n" * 400,
    "doubling tuples": "a = torch.ones(2)\nresult = a\n" + "a = (a, a) if a else [a, a]\n" * 200,
    "two equal nests": "a = b = result = torch.ones(2)\n"
    + "a = (a, a)\nb = (b, b)\n" * 60
    + "torch.cat(a), torch.cat(b), a * 2, b * 2\n",
    "nested loops": "result = a = b = torch.ones(2)\n"
    + "".join(f"{' ' * i}for _ in a:\n{' ' * i} a, b = b + a, a * b\n" for i in range(18)),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_it_ends_and_still_knows_the_tensor(project, source):
    project.write({"case.py": f"import torch\n{source}result % 2\n"})
    assert "torch.Tensor.__mod__" in [site.api for site in project.graph("case.py").sites]


def test_deep_inheritance_across_files(project):
    project.write({f"m{i + 1}.py": f"import m{i}\nclass C(m{i}.C): pass\n" for i in range(CHAIN)})
    project.write({"m0.py": "import torch\nclass C(torch.nn.Module): pass\n"})
    body = f"import m{CHAIN}\nclass Net(m{CHAIN}.C):\n  def forward(self, x):\n    return x % 2\n"
    project.write({"case.py": body})
    assert [site.api for site in project.graph("case.py").sites] == ["torch.Tensor.__mod__"]


def test_a_chain_of_subclasses_takes_a_linear_number_of_steps(tmp_path):
    def steps(depth):
        path = tmp_path / f"chain{depth}.py"
        path.write_text(inheritance(depth))
        module = Worker(Workspace(), Cache(tmp_path), lambda *_: {}).module(path)
        with cProfile.Profile() as profile:
            GraphBuilder(module).build()
        return sum(entry.callcount for entry in profile.getstats())

    prepare_process()
    assert steps(500) < 5.5 * steps(100)


def test_a_dtype_comes_back_through_any_number_of_layers(project):
    layers = "".join(
        f"class L{i + 1}(torch.nn.Module):\n    def __init__(self): self.inner = L{i}()\n"
        "    def forward(self, x): return self.inner(x)\n"
        for i in range(6)
    )
    first = "import torch\nclass L0(torch.nn.Module):\n    def forward(self, x): return x.long()\n"
    project.write({"layers.py": first + layers})
    project.write({"case.py": "import layers, torch\nlayers.L6()(torch.ones(2)) % 2\n"})
    (site,) = (s for s in project.graph("case.py").sites if s.api == "torch.Tensor.__mod__")
    assert site.dtype == "int64"
