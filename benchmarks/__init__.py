"""Speed benchmarks, and other measurements that take too long for the tests."""
