"""Membership and update rules. Each module implements `base.Objective`."""
