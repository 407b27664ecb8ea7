"""The three 64-bit hashes behind the bucket ops. Trained models depend on their exact values."""

from __future__ import annotations

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _word(data: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(data[at : at + size], "little")


def _rotate(x: int, right: int) -> int:
    x &= _MASK
    return (x >> right | x << 64 - right) & _MASK


def _fold(x: int) -> int:
    x &= _MASK
    return x ^ x >> 47


def murmur(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    factor, whole = 0xC6A4A7935BD1E995, len(data) // 8 * 8
    state = 0xDECAFCAFFE ^ len(data) * factor
    for at in range(0, whole, 8):
        state = (state ^ _fold(_word(data, at) * factor) * factor) * factor & _MASK
    if whole < len(data):
        state = (state ^ _word(data, whole)) * factor
    return _fold(_fold(state) * factor)


def sip(data: bytes, key: tuple[int, ...]) -> int:
    """SipHash-2-4."""
    k0, k1 = (part & _MASK for part in key)
    salt = b"somepseudorandomlygeneratedbytes"
    v = [int.from_bytes(salt[8 * i : 8 * i + 8]) ^ k for i, k in enumerate((k0, k1, k0, k1))]

    def mix(rounds: int) -> None:
        for _ in range(rounds):
            for a, b, left in ((0, 1, 13), (2, 3, 16), (2, 1, 17), (0, 3, 21)):
                v[a] = v[a] + v[b] & _MASK
                v[b] = _rotate(v[b], 64 - left) ^ v[a]
                v[a] = _rotate(v[a], 32) if b == 1 else v[a]

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for at in range(0, len(padded), 8):
        v[3] ^= _word(padded, at)
        mix(2)
        v[0] ^= _word(padded, at)
    v[2] ^= 0xFF
    mix(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def fingerprint(data: bytes) -> int:
    """FarmHash's Fingerprint64."""
    n = len(data)
    if n > 64:
        return _long_fingerprint(data)
    factor = _K2 + 2 * n
    if n > 16:
        first = _word(data, 0) * (_K1 if n <= 32 else _K2)
        last, before = _word(data, n - 8) * factor, _word(data, n - 16) * _K2
        y = _rotate(first + _word(data, 8), 43) + _rotate(last, 30) + before
        z = _pair(y, first + _rotate(_word(data, 8) + _K2, 18) + last, factor)
        if n <= 32:
            return z
        e, f = _word(data, 16) * factor, _word(data, 24)
        g, h = (y + _word(data, n - 32)) * factor, (z + _word(data, n - 24)) * factor
        return _pair(
            _rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + first, 18) + g, factor
        )
    if n >= 8:
        a, b = _word(data, 0) + _K2, _word(data, n - 8)
        return _pair(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    if n >= 4:
        return _pair(n + (_word(data, 0, 4) << 3), _word(data, n - 4, 4), factor)
    if n:
        y, z = data[0] + (data[n // 2] << 8), n + (data[-1] << 2)
        return _fold(y * _K2 ^ z * _K0) * _K2 & _MASK
    return _K2


def _pair(u: int, v: int, factor: int) -> int:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & _MASK


def _absorb(words: list[int], a: int, b: int) -> tuple[int, int]:
    start = a + words[0]
    total = start + words[1] + words[2]
    mixed = _rotate(b + start + words[3], 21) + _rotate(total, 44) + start
    return total + words[3] & _MASK, mixed & _MASK


def _long_fingerprint(data: bytes) -> int:
    """Takes 64 bytes at a time. The last block overlaps the one before, and is mixed harder."""
    y = 81 * _K1 + 113
    x, z = 81 * _K2 + _word(data, 0), _fold(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight, last = _K1, 1, len(data) - 64
    for at in (*range(0, last, 64), last):
        words = [_word(data, at + offset) for offset in range(0, 64, 8)]
        if at == last:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w = (w[0] + (len(data) - 1) % 64, w[1])
            v = (v[0] + w[0], v[1])
            w = (w[0] + v[0], w[1])
        x = _rotate(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotate(z + w[0], 33) * factor
        v, w = (
            _absorb(words[:4], v[1] * factor, x + w[0]),
            _absorb(words[4:], z + w[1], y + words[2]),
        )
        x, z = z, x
    low, high = _pair(v[0], w[0], factor), _pair(v[1], w[1], factor)
    return _pair(low + _fold(y) * _K0 + z, high + x, factor)
