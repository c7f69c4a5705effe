"""Side-by-side timings. They are run by hand, never by the tests."""
