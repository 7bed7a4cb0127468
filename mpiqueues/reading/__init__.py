"""From a target to the model: choose a provider, host it, and correct what it says."""
