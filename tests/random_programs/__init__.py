"""Random programs, run in every way that weirflow offers, which must all agree.

    pytest tests/random_programs                          # a fixed set of seeds
    pytest tests/random_programs --random-seconds 3600    # and then fresh ones, for an hour

A failure is shrunk and printed as Python.
"""
