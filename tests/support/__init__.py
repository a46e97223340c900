"""What the tests share. Nothing here uses the code under test to make an expected value."""
