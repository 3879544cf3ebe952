"""The stored results of a study, and everything that is made from them."""
