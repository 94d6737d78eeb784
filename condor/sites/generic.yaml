# A pool with no rules of its own.
ports: null
