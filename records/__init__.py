"""The vocabulary that every other package shares: records, frames, results and topic names."""
