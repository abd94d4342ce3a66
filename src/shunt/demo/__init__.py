"""The scripted provider and the demo's story."""
