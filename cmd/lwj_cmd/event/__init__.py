"""Publish and hear events, which reach every rank in one order."""
