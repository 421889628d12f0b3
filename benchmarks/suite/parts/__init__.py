"""One module a part. Its docstring heads its table, and `run(bench)` yields its rows."""
