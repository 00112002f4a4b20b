"""The correlator: a cluster's signals in, its incidents and actions out."""
