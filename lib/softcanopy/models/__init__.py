"""Fitted models and their stored form."""
