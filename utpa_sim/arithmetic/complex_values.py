"""Complex uncertain values, as pairs of real ones."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from utpa_sim.arithmetic.quantities import as_quantities, has_unit
from utpa_sim.arithmetic.uncertain import Uncertain, array, axes_of
from utpa_sim.errors import UnsupportedError

# These are linear and take their array first, so they apply to each part alone.
_SUMMING = (np.sum, np.mean, np.cumsum, np.diff, np.trace)
_BY_PARTS = (*_SUMMING, np.reshape, np.transpose, np.stack, np.concatenate)


class Complex(NDArrayOperatorsMixin):
    """A complex uncertain value, made of its `real` and `imag` parts or by arithmetic such as `r + 1j * x`.

    It takes arithmetic, `exp`, `log`, `sqrt`, the trigonometric functions, `sum`, `solve` and `inv`. Evaluate
    its `real` or `imag` part, its `abs` or its `np.angle`, which stay correlated.
    """

    __pandas_priority__ = 5001
    is_complex_value = True  # for the module of real values, which cannot import this one

    def __init__(self, real: Any, imag: Any) -> None:
        self._parts = real, imag
        self.shape = np.broadcast_shapes(np.shape(real), np.shape(imag))

    @classmethod
    def of(cls, value: Any) -> "Complex":
        """The `value` as a Complex: a number, an array, an uncertain value or a nested list of them."""
        if isinstance(value, Complex | Uncertain):
            return value if isinstance(value, Complex) else cls(value, 0.0)
        if isinstance(value, list | tuple) or np.asarray(value).dtype == object:
            parts = [*map(cls.of, value)]
            return cls(array([part.real for part in parts]), array([part.imag for part in parts]))
        numbers = np.asarray(value)
        real, imag = np.real(numbers) + 0.0, np.imag(numbers) + 0.0  # copies, and without −0
        if axes_of(value):  # A column's labels are kept, but a zero stays plain for `_is_zero`.
            return cls(*(Uncertain(part, value) if part.any() else part for part in (real, imag)))
        return cls(real, imag)

    def _part(self, place: int) -> Uncertain:
        part = array(self._parts[place])
        return part if part.shape == self.shape else part + np.zeros(self.shape)

    @property
    def real(self) -> Uncertain:
        """The real part."""
        return self._part(0)

    @property
    def imag(self) -> Uncertain:
        """The imaginary part."""
        return self._part(1)

    def conjugate(self) -> "Complex":
        """The value with its imaginary part negated."""
        return Complex(self._parts[0], -self._parts[1])

    conj = conjugate

    def __len__(self) -> int:
        return len(self.real)

    def __getitem__(self, index: Any) -> "Complex":
        return Complex(self.real[index], self.imag[index])

    def __iter__(self) -> Iterator["Complex"]:
        return map(Complex, self.real, self.imag)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if len(inputs) == 2 and has_unit(inputs[1]):
            return ufunc(*as_quantities(*inputs))
        if kwargs.get("out", (None,))[0] is self:  # z += w names a new value, as it does for a real one.
            del kwargs["out"]
        if ufunc not in _UFUNCS or method != "__call__" or kwargs:
            raise _unsupported(ufunc.__name__)
        return _UFUNCS[ufunc](*map(Complex.of, inputs))

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        if function in _BY_PARTS and len(args) == 1 + sum(isinstance(arg, int | tuple) for arg in args[1:]):
            whole = Complex.of(args[0])
            return Complex(*(function(part, *args[1:], **kwargs) for part in (whole.real, whole.imag)))
        if function not in _FUNCTIONS:
            raise _unsupported(function.__name__)
        return _FUNCTIONS[function](*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(self.real)

    def __repr__(self) -> str:
        return f"Complex(real={self.real!r}, imag={self.imag!r})"


def is_complex(value: object) -> bool:
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) is np.dtype(object):
        return any(map(is_complex, value))  # type: ignore[call-overload]
    return isinstance(value, Complex | complex) or getattr(getattr(value, "dtype", None), "kind", "") == "c"


def _unsupported(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"np.{name} is not supported like this on complex uncertain values: use .real and .imag"
    )


def _is_zero(part: Any) -> bool:
    return not isinstance(part, Uncertain) and not np.any(part)


def _product(multiply: np.ufunc) -> Callable[[Complex, Complex], Complex]:
    def times(a: Any, b: Any) -> Any:
        """A product with 0 is left out, so that it entangles no sources."""
        if _is_zero(a) or _is_zero(b):
            return multiply(np.zeros(np.shape(a)), np.zeros(np.shape(b)))
        return multiply(a, b)

    def product(z: Complex, w: Complex) -> Complex:
        # A matrix product needs each part in the value's whole shape.
        a, b, c, d = (*z._parts, *w._parts) if multiply is np.multiply else (z.real, z.imag, w.real, w.imag)
        return Complex(times(a, c) - times(b, d), times(a, d) + times(b, c))

    return product


def _reciprocal(z: Complex) -> Complex:
    a, b = z._parts
    if _is_zero(a) or _is_zero(b):
        return Complex(a, -1 / b) if _is_zero(a) else Complex(1 / a, b)
    size = a**2 + b**2
    return Complex(a / size, -b / size)


def _angle(z: Complex, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


def _polar(size: Any, angle: Any) -> Complex:
    return Complex(size * np.cos(angle), size * np.sin(angle))


def _power(z: Complex, exponent: Complex) -> Any:
    n, imag = exponent._parts
    if isinstance(n, Uncertain) or np.ndim(n) or not _is_zero(imag) or abs(n) not in range(1, 9):
        return np.exp(exponent * np.log(z))
    return math.prod([z if n > 0 else _reciprocal(z)] * int(abs(n)))


def _solve(a: Any, b: Any) -> Complex:
    """As a real system of twice the size."""
    a, b = Complex.of(a), Complex.of(b)
    matrix = np.vstack([np.hstack([a.real, -a.imag]), np.hstack([a.imag, a.real])])
    both = np.linalg.solve(matrix, np.concatenate([b.real, b.imag]))
    return Complex(both[: len(b.real)], both[len(b.real) :])


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda z, w: Complex(*map(np.add, z._parts, w._parts)),
    np.subtract: lambda z, w: Complex(*map(np.subtract, z._parts, w._parts)),
    np.negative: lambda z: Complex(*map(np.negative, z._parts)),
    np.positive: lambda z: z,
    np.conjugate: Complex.conjugate,
    np.multiply: _product(np.multiply),
    np.matmul: _product(np.matmul),
    np.divide: lambda z, w: z * _reciprocal(w),
    np.reciprocal: _reciprocal,
    np.power: _power,
    np.square: lambda z: z * z,
    np.absolute: lambda z: np.hypot(z.real, z.imag),
    np.sqrt: lambda z: _polar(np.sqrt(abs(z)), _angle(z) / 2),
    np.exp: lambda z: _polar(np.exp(z._parts[0]), z._parts[1]),
    np.log: lambda z: Complex(np.log(abs(z)), _angle(z)),
    np.sinh: lambda z: (np.exp(z) - np.exp(-z)) / 2,
    np.cosh: lambda z: (np.exp(z) + np.exp(-z)) / 2,
    np.tanh: lambda z: np.sinh(z) / np.cosh(z),
    np.sin: lambda z: -1j * np.sinh(1j * z),
    np.cos: lambda z: np.cosh(1j * z),
    np.tan: lambda z: -1j * np.tanh(1j * z),
}
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.real: lambda val: val.real,
    np.imag: lambda val: val.imag,
    np.angle: _angle,
    np.shape: lambda a: a.shape,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(a.shape[0])),
}
