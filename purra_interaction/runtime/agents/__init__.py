"""Agents as the runner sees them, and whether they can continue a stored run."""
