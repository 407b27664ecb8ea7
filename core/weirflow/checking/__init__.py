"""`check_op`: tries an op on its own samples, in every way that it can be used."""
