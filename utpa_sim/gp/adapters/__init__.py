"""Other libraries' models, and plain functions, as surrogates that can be propagated through."""
