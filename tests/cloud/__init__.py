"""Stand-ins for the clouds, and the tests that run the real binary against them."""
