"""The simulator: founders, a chip, traits, breeding and recording."""
