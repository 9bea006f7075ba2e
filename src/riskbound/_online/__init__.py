"""Monitors and intervals for streams."""
