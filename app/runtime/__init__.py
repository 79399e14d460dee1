"""How the server runs many visitors' work: the cache, the scheduler, the workers and the live channel."""
