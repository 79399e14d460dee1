"""What `fit` builds: a head that describes the errors of a frozen network."""
