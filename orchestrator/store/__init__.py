"""The SQL store. `ledger` makes every change of state; `reading` only reads."""
