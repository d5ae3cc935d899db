"""Each module here turns golden cases of one family into calls, and has a `handles` and a `run`."""
