"""The rules of the adapter contract, one module per purpose."""
