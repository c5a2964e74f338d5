"""Where structures come from, and where tokens and trained tokenizers are stored."""
