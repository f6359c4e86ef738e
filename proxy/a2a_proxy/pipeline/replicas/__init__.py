"""The replicas of an agent behind this proxy: which there are, and which has each conversation."""
