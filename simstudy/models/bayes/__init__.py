"""The one Gibbs sampler, and the models that are choices of its prior."""
