//! Benchmark workloads for any server that speaks the Redis protocol.
