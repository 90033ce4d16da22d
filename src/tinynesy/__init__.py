"""Neuro-symbolic models for tiny hardware."""
