"""Element-wise expressions, and the code that is generated from them."""
