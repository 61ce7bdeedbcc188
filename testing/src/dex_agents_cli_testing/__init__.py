"""Scripted provider, terminal driver and benchmark for Dex Agents CLI."""
