"""What `scripts/bench` runs. It drives the product through the tests' harness."""
