"""The members of the ensemble. A new one is a subclass of `base.Member` and a line in `fitting.MEMBERS`."""
