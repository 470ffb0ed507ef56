"""The workloads, and the programs that time chainrt on them beside other runtimes."""
