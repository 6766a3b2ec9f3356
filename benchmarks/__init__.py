"""The benchmarks. docs/development/benchmarks.md says what each folder holds and how to run it."""
