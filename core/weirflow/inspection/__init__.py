"""Seeing inside a run: pages, profiles and checks of numerics. Imported only on use."""
