"""The value that arithmetic is done on."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations
from typing import Any, NoReturn, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import previews, terms, ufuncs
from utpa_sim.arithmetic.quantities import as_quantities, has_unit
from utpa_sim.arithmetic.terms import Term
from utpa_sim.distributions.arrays import selected_axes
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.laws import is_scipy
from utpa_sim.engine.graph import GIVEN, Node, marked
from utpa_sim.errors import UncertaintyError, UnsupportedError
from utpa_sim.support import Floats, real_array

# A number, an array, an Uncertain or a nested list of them.
Operand: TypeAlias = Union["Uncertain", ArrayLike, Sequence["Operand"]]

# Filled by `numpy_functions`, which builds on this module.
ARRAY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
_STATISTICS = {"cdf", "sf", "pdf", "pmf", "ppf", "interval", "median", "rvs", "positions", "masses", "to_ux"}


def term_of(value: Operand) -> Term:
    """The operand as a term, which later changes to a user's array cannot reach."""
    if isinstance(value, Uncertain):
        return value._term
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1e308):
        return float(value)
    if getattr(value, "dtype", None) is np.dtype(object):  # an array or a column of uncertain values
        items = np.asarray(value)
        return term_of(items.tolist()) if items.size else np.zeros(items.shape)
    if isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
        parts = [term_of(item) for item in value]
        if len({terms.shape_of(part) for part in parts}) > 1:
            raise UncertaintyError("the entries of an array must all have the same shape")
        as_array = np.asarray if all(map(terms.is_constant, parts)) else terms.entries
        return np.stack([as_array(part) for part in parts])
    if hasattr(type(value), "is_complex_value"):
        raise UnsupportedError("a complex value has no one distribution: use .real, .imag, abs or np.angle")
    if is_scipy(value):
        maker = "from_distribution" if isinstance(value, Distribution) else "from_scipy"
        raise UnsupportedError(f"to do arithmetic on a distribution, wrap it in utpa_sim.{maker}")
    try:
        return terms.tidy(real_array("operands", value).copy())
    except UncertaintyError as error:
        raise UnsupportedError(str(error)) from None


def holds_uncertain(value: object) -> bool:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return holds_uncertain(value.tolist())
    if isinstance(value, list | tuple):
        return any(map(holds_uncertain, value))
    return isinstance(value, Uncertain)


def _on_complex(function: Callable[..., Any], operands: Sequence[Any], error: UnsupportedError) -> Any:
    """The function of operands that were refused for being complex. Any other refusal stands."""
    from utpa_sim.arithmetic.complex_values import Complex, is_complex  # which builds on this module

    if not is_complex(operands):
        raise error
    return function(*map(Complex.of, operands))


def axes_of(value: object) -> Sequence[Any]:
    """The labels along each axis of a pandas object, or of an uncertain array that was made from some."""
    return value.axes if hasattr(type(value), "axes") else ()  # type: ignore[attr-defined]


def check_same_labels(*arguments: object) -> None:
    """Arguments are matched by position, which is wrong for pandas objects whose labels differ."""
    # A table's columns pair with a series, as in broadcasting; its rows pair with another table's.
    pairs = [zip(a[::-1], b[::-1], strict=False) for a, b in combinations(map(axes_of, arguments), 2)]
    for first, second in ((list(a), list(b)) for a, b in chain(*pairs) if not a.equals(b)):
        if set(first) == set(second) or list(range(len(first))) not in (first, second):
            raise UncertaintyError(
                f"the labels {first!r:.60} and {second!r:.60} differ: put the arguments in the same order"
            )


def _unary(ufunc: np.ufunc) -> Callable[["Uncertain"], "Uncertain"]:
    build = ufuncs.builder(ufunc)
    return lambda self: Uncertain(build(self._term), self)


def _binary(ufunc: np.ufunc) -> tuple[Callable[["Uncertain", Operand], "Uncertain"], ...]:
    """An operator and its reflection."""
    build = ufuncs.builder(ufunc)

    def forward(self: "Uncertain", other: Any) -> Any:
        try:
            term = term_of(other)
        except UnsupportedError as error:
            if has_unit(other):
                return ufunc(*as_quantities(self, other))
            return _on_complex(ufunc, (self, other), error)
        return Uncertain(build(self._term, term), self, other)

    def reflected(self: "Uncertain", other: Any) -> Any:
        try:
            term = term_of(other)
        except UnsupportedError as error:
            return _on_complex(ufunc, (other, self), error)
        return Uncertain(build(term, self._term), other, self)

    return forward, reflected


def _method(function: Callable[..., Any]) -> Callable[..., "Uncertain"]:
    def method(self: "Uncertain", *args: Any, **kwargs: Any) -> "Uncertain":
        if not self.shape and function in (np.mean, np.std, np.var):
            name = function.__name__
            raise UnsupportedError(f".{name}() runs over an array's entries: use evaluate(x).{name}()")
        return ARRAY_FUNCTIONS[function](self, *args, **kwargs)

    method.__doc__ = f"The same as `np.{function.__name__}(self, *args, **kwargs)`."
    return method


@marked(passes_on=slice(1))
def under_condition(value: Floats, event: Floats) -> Floats:
    """The engine drops the points where the event fails. Where it is undefined, so is the value."""
    return value + 0 * event


class Uncertain:
    """A random value, or an array of them. Made by `normal` and the other sources, and by arithmetic.

    Arithmetic only records an expression, which `evaluate` computes. Every use of one Uncertain is the same
    draw, so `x - x` is exactly 0. Comparisons give events, which combine with `&`, `|` and `~`. `axes` holds
    the labels of any pandas objects that an array was made from.
    """

    __slots__ = ("_term", "axes")
    __pandas_priority__ = 5000

    def __init__(self, term: Term, *operands: object) -> None:
        """An array takes its `axes`, the labels of pandas, from the operands that match it entry by entry."""
        self._term = term
        self.axes: Sequence[Any] = ()
        if shape := getattr(term, "shape", ()):
            check_same_labels(*operands)
            fitting = [axes for axes in map(axes_of, operands) if tuple(map(len, axes)) == shape]
            # A table's own labels count for more than the row numbers that pandas gives by default.
            self.axes = min(fitting, key=lambda axes: list(axes[0][:2]) == [0, 1], default=())

    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder)
    __pow__, __rpow__ = _binary(np.power)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lt__, __gt__ = _binary(np.less)
    __le__, __ge__ = _binary(np.less_equal)
    __neg__, __pos__, __abs__ = _unary(np.negative), _unary(np.positive), _unary(np.absolute)
    __floor__, __ceil__, __trunc__ = _unary(np.floor), _unary(np.ceil), _unary(np.trunc)
    __invert__ = _unary(np.invert)
    __hash__ = object.__hash__

    sum, prod, cumsum, dot = _method(np.sum), _method(np.prod), _method(np.cumsum), _method(np.dot)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    min, max, any, all = _method(np.min), _method(np.max), _method(np.any), _method(np.all)
    clip, round, ravel = _method(np.clip), _method(np.round), _method(np.ravel)

    def __eq__(self, other: Any) -> "Uncertain":  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else np.equal(self, other)

    def __ne__(self, other: Any) -> "Uncertain":  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else np.not_equal(self, other)

    def __round__(self, ndigits: int | None = None) -> "Uncertain":
        return self.round(ndigits or 0)

    def __divmod__(self, other: Operand) -> tuple["Uncertain", "Uncertain"]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple["Uncertain", "Uncertain"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def given(self, event: Operand) -> "Uncertain":
        """This value, knowing that the one `event` holds. Any expression that uses it is conditioned too."""
        condition = term_of(event)
        if terms.shape_of(condition):
            raise UncertaintyError("the condition must be one event: combine several with np.all or &")
        holds = terms.as_node(condition)
        given = terms.each(lambda x: Node(under_condition, (terms.as_entry(x), holds), GIVEN), (self._term,))
        return Uncertain(given, self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The array's shape, which is () for a single value."""
        return terms.shape_of(self._term)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    @property
    def real(self) -> "Uncertain":
        """The value itself."""
        return self

    @property
    def imag(self) -> "Uncertain":
        """Zeros of the same shape."""
        return Uncertain(terms.tidy(np.zeros(self.shape)), self)

    @property
    def T(self) -> "Uncertain":
        """The transpose."""
        return labelled(terms.rearrange(self._term, np.transpose), self.axes[::-1])

    def reshape(self, *shape: int | Sequence[int]) -> "Uncertain":
        """The same entries in a new `shape`."""
        return Uncertain(terms.rearrange(self._term, lambda entries: entries.reshape(*shape)))

    def __len__(self) -> int:
        if not self.shape:
            raise UnsupportedError("a single uncertain value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Uncertain"]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> "Uncertain":
        for part in index if isinstance(index, tuple) else (index,):
            if isinstance(part, Uncertain):
                raise UnsupportedError("an index cannot be uncertain: use np.where, or .given(event)")
        chosen = terms.rearrange(self._term, lambda entries: entries[index])
        return labelled(chosen, selected_axes(self.axes, index))

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "an uncertain value is neither true nor false. Use utpa_sim.probability(event) for its chance, "
            "np.where(event, a, b) for `if`, & | ~ for and/or/not, and np.maximum for max"
        )

    def __float__(self) -> NoReturn:
        raise UnsupportedError(
            "an uncertain value is not one number. Use NumPy's functions rather than math's, "
            "utpa_sim.apply(f, x) for another function, or utpa_sim.evaluate(x).mean() for the mean"
        )

    __int__ = __float__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs:
            if len(inputs) > 1 and has_unit(inputs[1]):
                return ufunc(*as_quantities(*inputs))
            if ufunc is np.divmod:
                return np.floor_divide(*inputs), np.remainder(*inputs)
            build = ufuncs.builder(ufunc)
            try:
                operands = [*map(term_of, inputs)]
            except UnsupportedError as error:
                return _on_complex(ufunc, inputs, error)
            return Uncertain(build(*operands), *inputs)
        if "out" in kwargs:
            raise UnsupportedError("a plain array cannot hold uncertain values: write a = a + x, not a += x")
        if method == "reduce" and ufunc in _REDUCTIONS:
            return ARRAY_FUNCTIONS[_REDUCTIONS[ufunc]](*inputs, **{"axis": 0} | kwargs)
        what = f"with {', '.join(kwargs)}=" if method == "__call__" else f".{method}"
        raise UnsupportedError(f"{ufunc.__name__} {what} is not supported on uncertain values")

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if any(hasattr(kind, "is_complex_value") or hasattr(kind, "m_as") for kind in types):  # m_as: Pint's
            return NotImplemented
        if function not in ARRAY_FUNCTIONS:
            raise UnsupportedError(
                f"np.{function.__name__} is not supported on uncertain values. Wrap an elementwise function "
                "in utpa_sim.apply, or take statistics from utpa_sim.evaluate(x)"
            )
        return ARRAY_FUNCTIONS[function](*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # On an array of objects, np.sin looks for each entry's method `sin`.
        ufunc = vars(np).get(name)
        if isinstance(ufunc, np.ufunc):
            return lambda *others: ufunc(self, *others)
        hint = f": use utpa_sim.evaluate(x).{name}" if name in _STATISTICS else ""
        raise AttributeError(f"an Uncertain has no attribute {name!r}{hint}")

    def __copy__(self) -> "Uncertain":
        return self

    def __deepcopy__(self, memo: object) -> "Uncertain":
        """A copy is the same draw; `independent_copy` makes a new one."""
        return self

    _evaluated: Callable[..., Any]  # Set by the package, since `evaluate` builds on this module.

    def plot(self, *args: Any, **kwargs: Any) -> Any:
        """Evaluates it and draws the result, passing `args` and `kwargs` to that result's `plot`."""
        return self._evaluated().plot(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Uncertain({previews.text(self._term)})"

    def __format__(self, spec: str) -> str:
        """As for a Distribution, but from a quick look, which is good to about three digits of the sd."""
        return previews.in_format(self._term, spec) if spec else str(self)

    def _repr_html_(self) -> str:
        return previews.html(self._term)


def labelled(term: Term, axes: Sequence[Any]) -> Uncertain:
    """The term as a value with these pandas labels along its axes."""
    value = Uncertain(term)
    value.axes = axes
    return value


def array(values: Operand) -> Uncertain:
    """An uncertain array from `values`, a nested list of uncertain values and numbers."""
    try:
        return Uncertain(term_of(values), values)
    except UnsupportedError as error:
        return _on_complex(np.positive, [values], error)
