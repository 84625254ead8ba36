"""The twin as a model: the original's output, plus a term in one feature."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse

from paribus.core.aliases import Level, TableLike
from paribus.core.arrays import Array, dense
from paribus.core.errors import NotExactError
from paribus.core.fingerprint import fingerprint
from paribus.core.formats import Document
from paribus.core.isolation import isolated
from paribus.core.pickling import public
from paribus.data.rows import as_rows
from paribus.ir import links
from paribus.ir.adapter import Adapter
from paribus.ir.network import Network, NetworkBuilder, selection
from paribus.ir.parsed import Dependence, ModelInput, ParsedModel, plain_inputs
from paribus.questions.forge import migrations, storage
from paribus.questions.forge.line import AddedTerm
from paribus.study import matching

LINEAR_LINKS = (links.identity, links.log_odds)


@public
class TwinModel(Adapter):
    """The twin of any model but a torch module: a function from rows to one number each.

    `forge` makes it, as `Twin.model`. Every verb takes it as a model, and reads the twin of a ReLU
    network as a network. Its pickle holds the original model, and opens in later releases.

    Parameters
    ----------
    term : Term
        What is added to the original's output. Only `forge` can make one.

    Examples
    --------
    >>> import pickle, numpy as np, paribus
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).uniform(size=(200, 2))
    >>> model = LinearRegression().fit(X, X.sum(axis=1))
    >>> twin = paribus.forge(model, X[[0]], 0, background=X, shape="decreasing")
    >>> reopened = pickle.loads(pickle.dumps(twin.model))
    >>> reopened
    <a twin of LinearRegression>
    """

    def __init__(self, term: AddedTerm) -> None:
        super().__init__(term)
        self.term, self.line, self.base = term, term.line, term.line.oracle.adapter
        rows = self.line.table.rows
        self.names = rows.names if rows.named else None
        self.width = len(self.line.table.columns) or None
        self.epsilon = self.base.epsilon

    @isolated
    def __call__(self, rows: TableLike) -> Array:
        """Give the twin's output for each row.

        Parameters
        ----------
        rows : frame or array
            Rows as the original model takes them.

        Returns
        -------
        numpy.ndarray
            One number per row, for the class and on the scale that the twin was forged for.

        Examples
        --------
        >>> import numpy as np, paribus
        >>> X = np.random.default_rng(0).uniform(size=(200, 2))
        >>> twin = paribus.forge(lambda X: X.sum(axis=1), X[[0]], 0, background=X, shape="flat")
        >>> twin.model(X[:3]).shape
        (3,)
        """
        return self.scores(matching.aligned(as_rows(rows), self.names, self.width, "X").native, "")

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def __getstate__(self) -> Document:
        header = {"version": migrations.FORMAT.version, "model": storage.model_of(self.base)}
        return header | storage.to_document(self.term)

    def __setstate__(self, state: Document) -> None:
        TwinModel.__init__(self, storage.from_document(migrations.upgraded(state)))

    def __copy__(self) -> Self:
        return type(self)(self.term)

    @staticmethod
    def _empty_module() -> object:
        """Pickles of torch twins call this, by name. Their class can't be public, as it needs
        torch to be imported."""
        from paribus.questions.forge.torch_model import TwinModule

        return TwinModule.__new__(TwinModule)

    def serialised(self) -> bytes:
        plain = storage.to_document(self.term) | {"row": self.line.table.rows.digest()}
        return self.base.serialised() + fingerprint(plain)

    def _positions(self, rows: TableLike) -> Array:
        given = as_rows(rows)
        if self.line.axis.path:
            return self.line.position(dense(given.data).reshape(len(given), -1))
        return dense(given.column(self.line.axis.column))

    def scores(self, rows: TableLike, scale: str) -> Array:
        own = self.line.oracle(as_rows(rows), np.full(len(rows), self.line.column))
        return np.asarray(own + self.term(self._positions(rows)))

    def levels(self, named: bool) -> Mapping[int, tuple[Level, ...]]:
        return self.base.levels(named)

    @property
    def numeric(self) -> frozenset[int]:
        return self.base.numeric

    @property
    def description(self) -> str:
        return f"a twin of {self.base.description}"

    def read(self, rows: TableLike) -> ParsedModel:
        inner, output = self.base.read(rows), self.line.oracle.output
        link = inner.links.get(output.scale)
        if self.term.gate or link not in LINEAR_LINKS or not isinstance(inner.structure, Network):
            raise NotExactError("only the twin of a ReLU network's raw score can be read")
        assert link is not None
        width, scores = inner.structure.widths[0], inner.structure.widths[-1]
        head = output.pick(link(np.eye(scores)), np.full(scores, self.line.column))
        plain = inner.inputs is None
        if self.line.axis.path and not plain:
            raise NotExactError("a path is not followed through a pipeline")
        builder = NetworkBuilder(width + 2 * (not plain))
        own = builder.linear({0: selection(np.arange(width), builder.widths[0])})
        terms = {builder.inline(inner.structure, own): head[:, None]}
        both = dict.fromkeys(self.scales, links.identity)
        if plain:
            step, origin = self.line.direction, self.line.position(np.zeros((1, width)))
            u = builder.linear({0: step[:, None] / (step @ step)}, origin)
            return ParsedModel(self._network(builder, terms, u), both, inner.encode)

        # Behind a pipeline, the feature comes in anew: its value, and whether it is missing.
        def encode(rows: TableLike) -> Array:
            u = self._positions(rows)
            return np.column_stack([inner.encode(rows), np.nan_to_num(u), np.isnan(u)])

        u = builder.linear({0: selection(np.array([width]), width + 2)})
        terms[0] = selection(np.array([width + 1]), width + 2, -self.term.offset(np.zeros(1)))
        extra = [ModelInput(frozenset([self.line.axis.column]), Dependence.AFFINE)] * 2
        inputs = [*(inner.inputs or plain_inputs(range(width))), *extra]
        network = self._network(builder, terms, u)
        return dataclasses.replace(
            inner, structure=network, links=both, encode=encode, inputs=inputs
        )

    def _network(self, builder: NetworkBuilder, terms: dict[int, Any], u: int) -> Network:
        """Each piece of the offset is a ramp from 0 to 1, weighted by its rise."""
        x, y = self.term.offset.x, self.term.offset.y
        rates = sparse.csr_array(1 / np.diff(x)[None])
        ramps = builder.activation(builder.linear({u: rates}, -x[:-1] / np.diff(x)), 0, 1)
        return builder.finish(builder.linear(terms | {ramps: np.diff(y)[:, None]}, y[0]))
