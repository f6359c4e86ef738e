"""Exact amounts of money, counted in units of 10^-18."""

import re
from dataclasses import dataclass

DECIMALS = 18

_AMOUNT = re.compile(r"([0-9]{1,24})(?:\.([0-9]{1,18}))?")
_CURRENCY = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,15}")


@dataclass(frozen=True, slots=True)
class Money:
    amount: str  # as written, such as "25.00"
    currency: str  # in upper case
    units: int

    @classmethod
    def of(cls, amount: str, currency: str) -> "Money":
        """Raises ValueError for anything but a plain decimal: no sign, exponent or NaN."""
        match = _AMOUNT.fullmatch(amount)
        if not match:
            raise ValueError("the amount must be a plain decimal such as 25.00, with at most 18 decimals")
        if not _CURRENCY.fullmatch(currency):
            raise ValueError("the currency must be a code such as USD")
        return cls(amount, currency.upper(), int(match[1] + (match[2] or "").ljust(DECIMALS, "0")))

    @classmethod
    def parse(cls, text: str) -> "Money":
        """Reads `25.00 USD`."""
        words = text.split()
        if len(words) != 2:
            raise ValueError("expected an amount and a currency, such as 25.00 USD")
        return cls.of(*words)

    def __str__(self) -> str:
        return f"{self.amount} {self.currency}"


def decimal(units: int) -> str:
    """Units as a decimal with at least two places."""
    whole, fraction = divmod(units, 10**DECIMALS)
    return f"{whole}.{f'{fraction:0{DECIMALS}}'.rstrip('0'):0<2}"
