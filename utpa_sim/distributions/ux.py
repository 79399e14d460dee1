"""Ux strings, Signaloid's exchange format for a distribution's atoms."""

import re
import struct

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

_HEADER = struct.Struct(">BQdI")  # representation type, sample count, mean, atom count
_ONE = 2**63
_PATTERN = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf))?Ux([0-9A-Fa-f]*)")


def write(positions: Floats, masses: Floats) -> str:
    fixed = [round(mass * _ONE) for mass in masses.tolist()]
    fixed[int(masses.argmax())] += _ONE - sum(fixed)
    mean = float(np.dot(positions, masses))
    atoms = (struct.pack(">dQ", *atom) for atom in zip(positions.tolist(), fixed, strict=True))
    return f"{mean!r}Ux{(_HEADER.pack(0, 0, mean, len(fixed)) + b''.join(atoms)).hex().upper()}"


def read(text: str) -> tuple[Floats, Floats]:
    """Positions and masses. A position may be NaN or infinite."""
    match = _PATTERN.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None:
        raise UncertaintyError("not a Ux string: expected an optional number, 'Ux' and hexadecimal digits")
    digits = match[2]
    if len(digits) % 2 or len(digits) < 2 * _HEADER.size:
        raise UncertaintyError(f"the Ux string is cut short: it has {len(digits)} hexadecimal digits")
    data = bytes.fromhex(digits)
    _, _, mean, count = _HEADER.unpack_from(data)
    body = data[_HEADER.size :]
    if count == 0 and not body:
        return np.array([float(match[1]) if match[1] else mean]), np.ones(1)
    if len(body) not in (12 * count, 16 * count):
        raise UncertaintyError(f"the Ux string declares {count} atoms but holds {len(body)} bytes of them")
    position_type = ">f8" if len(body) == 16 * count else ">f4"
    atoms = np.frombuffer(body, dtype=[("position", position_type), ("mass", ">u8")])
    masses = atoms["mass"] / float(_ONE)
    if not masses.any():
        raise UncertaintyError("the Ux string's atoms have no mass")
    return atoms["position"].astype(np.float64), masses / masses.sum()
