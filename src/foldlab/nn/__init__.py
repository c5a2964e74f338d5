"""Layers, optimizers and schedules that folding models and tokenizers share."""
