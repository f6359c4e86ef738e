"""Tracks the replicas of an agent behind this proxy, and which of them holds each conversation."""
